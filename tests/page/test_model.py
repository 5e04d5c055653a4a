"""What the page shows of a model, in a real browser against a real server."""

import math
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.page.browsing import MARKUP, painted, predict, shown
from tests.support.api import PAPER, block_of, gaussians, ok
from tests.support.stores import private_redis
from tests.support.waiting import eventually

NEEDLE_DEGREES = """() => {
  const { a, b } = new DOMMatrix(getComputedStyle(document.querySelector(".needle")).transform);
  return (-Math.atan2(b, a) * 180) / Math.PI;
}"""


def test_the_page_follows_a_learning_model_through_a_drift_alarm(visit, server, model):
    model.create(**PAPER | {"eta": 0.05}).learn(block_of(*gaussians(20_000)))
    page = visit(model.page_url)
    expect(page.locator("#connection")).to_have_text("Live")
    expect(page.locator("#samples")).to_have_text("20,000")
    expect(page.locator("#drift")).to_have_text("Watching for drift")
    # No event has told of these samples, so the lines come from the history.
    for chart, colour in [("angle", "negative"), ("error", "error"), ("error", "baseline")]:
        eventually(lambda: painted(page, chart, colour) > 0.5)  # noqa: B023
    assert painted(page, "angle", "alarm") == 0

    for seed in range(1, 11):
        state = model.learn(block_of(*gaussians(500, seed=seed, turn=math.pi / 2)))
    alarm = state["drift"]["last"]
    expect(page.locator("#samples")).to_have_text("25,000")
    expect(page.locator("#throughput")).to_have_text(re.compile(r"^[1-9]"))
    expect(page.locator("#error")).to_have_text(f"{state['error']['rolling']:.1%}")
    expect(page.locator("#drift")).to_have_text(f"Drift at sample {alarm['sample']:,}")
    expect(page.locator("#announcer")).to_contain_text("Drift alarm 1")
    expect(page.locator("#alarm-list > li")).to_contain_text([f"At sample {alarm['sample']:,}"])
    expect(page.locator("#weight-rows .value")).to_have_text(
        [shown(w, 3) for w in state["weights"]]
    )
    expect(page.locator("#dial .turn")).to_have_count(1)
    eventually(lambda: abs(page.evaluate(NEEDLE_DEGREES) - math.degrees(state["angle"])) < 0.01)
    assert painted(page, "angle", "alarm") > 0
    assert painted(page, "error", "alarm") > 0

    # The mark outlasts any number of samples, and goes only when someone has seen it.
    model.learn(block_of(*gaussians(15_000, seed=99, turn=math.pi / 2)))
    expect(page.locator("#samples")).to_have_text("40,000")
    expect(page.locator("[aria-current] .flag")).to_have_text("drift")
    page.get_by_role("button", name="Mark as seen").click()
    page.reload()
    expect(page.locator("#drift")).to_have_class(re.compile("^pill (good)?$"))
    expect(page.locator("[aria-current] .flag")).to_have_text("")
    eventually(lambda: painted(page, "error", "error") > 0.5)

    page.locator("#angle-chart .plot").press("Home")
    first = model.get("/history")["points"][0]
    expect(page.locator("#angle-chart .place")).to_have_text(f"at sample {first['sample']:,}")
    expect(page.locator("#error-chart b").first).to_have_text(f"{first['error']:.1%}")
    assert all(address.startswith(server.url) for address in page.addresses)


def test_markup_in_names_and_values_is_shown_as_text(show, server, model):
    model.create(**PAPER | {"eta": 0.05}, classes=["\u202eplain", MARKUP])
    for count, turn in [(15_000, 0), (3000, math.pi / 2)]:
        values, labels = gaussians(count, seed=count, turn=turn)
        samples = [
            {"features": {MARKUP: x, "y": y}, "label": MARKUP if label else "\u202eplain"}
            for (x, y), label in zip(values.tolist(), labels, strict=True)
        ]
        model.learn(samples)
    with private_redis(server) as store:
        store.xadd(model.stream, {"features": MARKUP, "label": 1})
    page = show(model)
    for part in ("weight-rows", "facts", "dial-note", "alarm-list", "fields", "rejection-list"):
        expect(page.locator(f"#{part}")).to_contain_text(MARKUP)
    expect(page.locator("#rejected")).to_have_text("1")
    expect(predict(page, y=5).locator("strong")).to_have_text(MARKUP)
    expect(predict(page, y=-5).locator("strong")).to_have_text("\\u202eplain")
    expect(page.locator("main img")).to_have_count(0)


def test_each_class_of_a_wide_model_shows_its_largest_weights_at_phone_width(visit, model):
    names = [f"a_rather_long_name_for_feature_{number:03}" * 2 for number in range(80)]
    classes = ["30", "2", "c" * 100]
    values = np.random.default_rng(0).normal(size=(1500, len(names)))
    model.create(classes=classes, feature_names=names)
    samples = [{"features": row.tolist(), "label": classes[row[:3].argmax()]} for row in values]
    state = model.learn(samples)
    page = visit(model.page_url, viewport={"width": 320, "height": 640}, color_scheme="dark")
    expect(page.locator("#class")).to_have_value("30")
    expect(page.locator("#weights-note")).to_contain_text("The 12 largest of 80")
    for name, one in state["classes"].items():
        page.locator("#class").select_option(name)
        order = np.argsort(-np.abs(one["weights"]), kind="stable")[:12]
        expect(page.locator("#weight-rows th")).to_have_text([*(names[i] for i in order), "bias"])
    expect(page.locator("#fields label")).to_have_count(60)
    result = predict(page, **{names[2]: 3})
    expect(result.locator("strong")).to_have_text(classes[2])
    expect(result.locator(".from-zero tr")).to_have_count(3)
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    cut = "all => all.filter((one) => one.scrollWidth > one.clientWidth + 1).length"
    assert page.locator("#weight-rows th, #prediction th, #fields bdi").evaluate_all(cut) == 0

    dark = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="light")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != dark
    eventually(lambda: painted(page, "error", "error") > 0.5)


def test_a_model_is_followed_from_before_it_is_made_until_after_it_is_made_again(visit, model):
    page = visit(model.page_url, tolerates="status of 404")
    model.create(classes="open")
    expect(page.locator("#unfed")).to_contain_text(f"{model.path}/samples")
    expect(predict(page)).to_have_text("The model has met no class yet.")
    assert not re.search("NaN|undefined|null|Infinity", page.locator("main").inner_text())

    model.learn([{"features": {"old": n}, "label": "only"} for n in range(50)])
    expect(page.locator("#notices")).to_contain_text("all have one class")
    expect(page.locator("#unfed")).to_be_hidden()
    expect(page.locator(f"a[href='#/{model.name}']")).to_contain_text("warning")

    ok(model.http.delete(model.path), 204)
    expect(page.locator("#notices")).to_contain_text("This model was deleted")
    expect(page.locator("#samples")).to_have_text("50")

    model.learn([{"features": {"new": n}, "label": n % 2} for n in range(4)])
    expect(page.locator("#notices p")).to_have_text([re.compile("new generation")])
    expect(page.locator("#samples")).to_have_text("4")
    expect(page.locator("#weight-rows th")).to_have_text(["new", "bias"])
    expect(page.locator("#fields label")).to_have_text(["new"])
    page.locator("#angle-chart .plot").press("End")
    expect(page.locator("#angle-chart .place")).to_have_text("at sample 4")


def test_a_timeline_stays_bounded_and_keeps_its_whole_span(show, model):
    page = show(model.create())
    kept, drawn, recent = page.evaluate("""async () => {
      const { Timeline } = await import("./static/timeline.js");
      const timeline = new Timeline();
      for (let samples = 1; samples <= 6000; samples++) {
        timeline.addState({ samples, angle: 0, error: {}, drift: {} });
      }
      const lists = [timeline.points, timeline.last(Infinity, 500), timeline.last(100, 500)];
      return lists.map((points) => points.map((point) => point.sample));
    }""")
    assert len(kept) <= 4000
    assert 250 <= len(drawn) <= 502
    assert (drawn[0], drawn[-1]) == (1, 6000)
    assert 0 < np.diff(drawn).min() <= np.diff(drawn).max() <= 32
    assert recent == list(range(5900, 6001))


def test_precision_and_recall_are_pooled_by_their_counts(show, model):
    # Windows in which 1 of 1 flagged is right and 1 of 10 caught, and then 10 of 20 and all 10.
    windows = [(0.001, 1, 0.1), (0.02, 0.5, 1)] * 100
    points = [
        {"sample": 100 * n, "flagged": flagged, "precision": p, "recall": r, "base_rate": 0.01}
        for n, (flagged, p, r) in enumerate(windows, 1)
    ]
    pool = "async (points) => (await import('./static/timeline.js')).pooled(points).at(-1)"
    last = show(model.create()).evaluate(pool, points)
    found = last["precision"], last["recall"], last["flagged"]
    assert found == pytest.approx((11 / 21, 11 / 20, 0.0105), rel=0.01)


def test_only_measured_angles_are_drawn_and_none_is_thinned_away(visit, model):
    model.learn(block_of(*gaussians(4000, width=3)))
    measured = range(7, 4000, 400)
    points = [
        {"sample": n, "angle": 1.0 if n in measured else None, "score_angle": None, "error": 0.1}
        for n in range(1, 4000)
    ]
    page = visit("about:blank")
    page.route("**/history", lambda route: route.fulfill(json={"points": points, "alarms": []}))
    page.goto(model.page_url)
    eventually(lambda: painted(page, "error", "error") > 0.5)
    width = page.locator("#angle-chart canvas").evaluate("canvas => canvas.width")
    assert len(measured) <= painted(page, "angle", "negative") * width <= 6 * (len(measured) + 1)


def test_the_score_angle_leads_and_inputs_and_waiting_labels_are_shown(show, model):
    values, labels = gaussians(24_000, width=3)
    model.create(label_order="prediction").learn(block_of(values, labels))
    for rows in (values[:4000], values[:2000] * [1, 100, 1]):
        ok(model.post("/predict", [{"features": row} for row in rows.tolist()]))
    ok(model.post("/predict", [{"features": [0, 0, 0], "id": id} for id in "ab"]))
    ok(model.post("/labels", {"id": "b", "label": 1}))
    state = ok(model.http.patch(model.path, json={"paused": True}))
    page = show(model)
    for place in ("#score-angle", "#dial .reading"):
        expect(page.locator(place)).to_have_text(f"{math.degrees(state['score_angle']):.0f}°")
    eventually(lambda: painted(page, "angle", "accent") > 0.1)
    expect(page.locator("#metrics dd").first).to_have_text(
        f"{state['metrics']['average_precision']:.3f}"
    )
    expect(page.locator("#pending-note")).to_have_text("1 label held")
    expect(page.locator("#drift")).to_have_text("Paused")

    (alarm,) = eventually(lambda: model.get("/inputs")["alarms"])
    expect(page.locator("#notices .alarm")).to_contain_text("x1")
    expect(page.locator("#input-rows th")).to_have_text(["x1", "x0", "x2"])
    expect(page.locator("#input-rows .flag")).to_have_text([alarm["cause"], "usual", "usual"])


def test_a_curve_is_the_whole_effect_in_the_users_units_with_its_step_labelled(show, model):
    random = np.random.default_rng(0)
    prices, ages = random.normal(5000, 1000, 6000), random.uniform(20, 80, 6000)
    labels = (5000 - prices) / 500 + 5 * (ages > 50) - 2.5 > random.logistic(size=6000)
    model.create(feature_names=["price", "age"]).learn(block_of(np.c_[prices, ages], labels))
    page = show(model)

    def stretches(name):
        page.locator("#number").select_option(name)
        expect(page.locator("#curve-note")).to_contain_text(name)
        return page.locator("#curve .effect").all_text_contents()

    def effects(text):
        return [float(one.replace("−", "-")) for one in text.partition(": ")[2].split(" to ")]

    by_price, curve = stretches("price"), model.get("/weights")["curves"]["price"]
    low, high = (model.predict({"price": curve["values"][at], "age": 40}) for at in (0, -1))
    drawn = effects(by_price[-1])[1] - effects(by_price[0])[0]
    assert drawn == pytest.approx(high["score"] - low["score"], rel=0.25)
    assert drawn < -5
    step = max(stretches("age"), key=lambda text: np.diff(effects(text))[0])
    edge = re.match(r"At ([\d.]+):", step)[1]
    assert 48 < float(edge) < 52
    expect(page.locator("#curve .edge").first).to_have_text(edge)


def test_a_young_model_has_no_angle_yet(show, model):
    model.learn(block_of(*gaussians(20, width=3)))
    page = show(model)
    expect(page.locator("#dial-note")).to_contain_text("Not yet measured")
    expect(page.locator(".needle")).to_be_hidden()
    assert "0°" not in (page.locator(one).text_content() for one in ("#angle", "#score-angle"))


def test_a_forest_explains_itself_and_says_whose_its_weights_are(show, model):
    values, labels = gaussians(300, width=3)
    ok(model.create(rule="forest").post("/samples", block_of(values, labels)))
    eventually(lambda: model.get()["samples"], seconds=200)  # It may have to be compiled.
    page = show(model)
    expect(page.locator("#weights-note")).to_contain_text("the forest's linear part")
    score = model.predict({"x0": 1.5})["score"]
    expect(predict(page, x0=1.5).locator("caption")).to_contain_text(f"score {shown(score, 3)}")


def test_unstored_predictions_are_shown_until_they_are_marked_as_seen(show, server, model):
    def lose(count):
        with private_redis(server) as store:
            store.hincrby(f"dogvane:{{{model.name}}}:meta", "unstored", count)

    model.create(classes=["good", "fraud"], default_label="good")
    lose(2)
    page = show(model)
    notices, flag = page.locator("#notices"), page.locator("[aria-current] .flag")
    expect(page.locator("#facts")).to_contain_text("“good” if unlabelled after 7 days")
    expect(notices).to_contain_text("2 predictions were not stored")
    expect(flag).to_have_text("not stored")
    page.get_by_role("button", name="Mark as seen").click()
    expect(notices).to_be_empty()
    expect(flag).to_have_text("")
    lose(1)
    expect(notices).to_contain_text("3 predictions were not stored")
