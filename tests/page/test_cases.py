"""Judging a model whose labels come late, in a real browser against a real server."""

import re
import time

import numpy as np
from playwright.sync_api import expect

from tests.page.browsing import MARKUP, facts, painted, predict
from tests.support.api import Remote, ok
from tests.support.labelling import case, hold, label, refit
from tests.support.waiting import eventually

DAY = 86_400
FRAUD = {"classes": ["good", "fraud"], "default_label": "good"}


def percent(rate):
    return f"{rate:.2%}" if 0 < rate < 0.01 else f"{rate:.1%}"


def replay_payments(model):
    """Twenty days of 150 payments. Large ones tend to be charged back at the end of their day."""
    random, start = np.random.default_rng(0), time.time() - 20 * DAY
    for day in range(20):
        amounts, ids = random.normal(size=150), range(150 * day, 150 * (day + 1))
        cases = [
            {"id": n, "features": {"amount": amount}, "time": start + n * DAY / 150}
            for n, amount in zip(ids, amounts.tolist(), strict=True)
        ]
        frauds = np.compress(amounts + 0.4 * random.normal(size=150) > 1.7, ids).tolist()
        labels = [{"id": n, "label": "fraud", "time": cases[-1]["time"]} for n in frauds]
        ok(model.post("/cases", {"cases": cases, "labels": labels}, wait="true"), 200)
        if day % 4 == 0:
            refit(model)


def test_a_rare_class_leads_with_ranking_freshness_and_thresholds(show, model):
    replay_payments(model.create(**FRAUD))
    label(model, [{"id": 0, "void": True}, {"id": 1, "label": "fraud"}])
    state, page = refit(model), show(model)
    metrics, labels = state["metrics"], state["labels"]
    expect(page.locator("#figures dt:visible")).to_have_text(
        ["Average precision", "Precision", "Recall", "Flagged", "Samples", "Open cases"]
    )
    for key in ("average_precision", "precision", "recall", "flagged"):
        expect(page.locator("#" + key.replace("_", "-"))).to_have_text(percent(metrics[key]))
    expect(page.locator("#average-precision-note")).to_contain_text(percent(metrics["base_rate"]))
    expect(page.locator("[aria-current]")).to_contain_text("average precision")
    for chart, colour in [("ranking", "accent"), ("decisions", "negative"), ("flagged", "ink")]:
        eventually(lambda: painted(page, chart, colour) > 0.2)  # noqa: B023

    # The figures are those of the answers that were served, whatever refits have done since.
    cases = model.get("/cases?limit=10000")["cases"]
    closed = cases[: [one["status"] for one in cases].index("open")][-1000:]
    flagged = [one["label"] for one in closed if one["prediction"]["label"] == "fraud"]
    caught, frauds = flagged.count("fraud"), [one["label"] for one in closed].count("fraud")
    expect(page.locator("#precision-note")).to_have_text(f"{caught} of {len(flagged)} flagged")
    expect(page.locator("#recall-note")).to_have_text(f"{caught} of {frauds} caught")

    counts = {key.title(): labels[key] for key in ("defaulted", "corrected", "void", "dropped")}
    counts |= {"Open": state["pending"], "Held": state["held"]}
    assert facts(page, "#case-counts") == {name: f"{n:,}" for name, n in counts.items()}
    fresh = facts(page, "#freshness")
    assert re.fullmatch(r"[\d.]+ hours", fresh["Usual delay"])
    assert re.fullmatch(r"\d+ \w+ \d{4}, \d\d:\d\d", fresh["Complete through"])
    for name in ("Last label", "Last refit"):
        assert re.fullmatch(r"just now|\d+ seconds ago", fresh[name])

    found = model.get("/thresholds?threshold=0.1234")

    def expect_row(threshold, mark):
        one = next(one for one in found["thresholds"] if one["threshold"] == threshold)
        cells = page.locator("#threshold-rows tr", has_text=f"{threshold}, {mark}").locator("td")
        a_day = f"{one['flagged_a_day']:.3g}"
        expect(cells).to_have_text(
            [f"{one['flagged']:,}", a_day, percent(one["precision"]), percent(one["recall"])]
        )

    expect_row(0.5, "in force")
    page.locator("#threshold-slider").press("ArrowLeft")
    expect_row(0.49, "tried")
    page.locator("#threshold").fill("0.1234")
    expect_row(0.1234, "tried")
    page.locator("#threshold").fill("12")
    expect(page.locator("#threshold-error")).to_contain_text("between 0 and 1")
    expect(page.locator("#calibration-rows td:last-child")).to_have_text(
        [percent(band["observed"]) for band in found["calibration"]]
    )
    page.locator("#threshold-days").select_option("7")
    week = model.get("/thresholds?days=7")["cases"]
    expect(page.locator("#threshold-note")).to_contain_text(f"From {week:,} settled cases")
    assert (week < found["cases"], model.get()["settings"]["threshold"]) == (True, 0.5)


def test_a_model_that_waits_for_labels_says_so_and_offers_no_made_up_sample(show, model):
    page = show(model.create(**FRAUD))
    expect(page.locator("#unfed")).to_contain_text("Give each prediction an id")
    assert "/samples" not in page.locator("main").inner_text()
    hold(model, [{"amount": n} for n in range(3)])
    expect(page.locator("#waiting")).to_contain_text(re.compile("first label.*3 cases", re.DOTALL))
    expect(page.locator("#unfed")).to_be_hidden()
    expect(page.locator("#no-thresholds")).to_contain_text("No case is settled yet")
    label(model, {"id": "p2", "label": "fraud"})
    expect(page.locator("#waiting")).to_contain_text("1 label has come")
    assert not re.search("NaN|undefined|null|Infinity|/samples", page.locator("main").inner_text())


def with_a_flagged_case(model, id_):
    """Its entity, that entity's id, another feature and a class are all named in markup."""
    model.create(classes=["good", MARKUP], entities=[MARKUP])
    rows = [{MARKUP: f"{MARKUP}{n % 10}", f"n{MARKUP}": n % 7} for n in range(300)]
    model.learn(
        [{"features": r, "label": "good" if n % 10 else MARKUP} for n, r in enumerate(rows)]
    )
    ok(model.post("/predict", [{"id": id_, "features": rows[0]}, {"id": 2, "features": rows[1]}]))


def look_up(page, text):
    page.locator("#lookup-id").fill(text)
    page.get_by_role("button", name="Look up").click()


def test_a_case_and_its_entity_are_looked_up_and_their_text_stays_text(visit, model):
    with_a_flagged_case(model, id_ := f"a/{MARKUP}?\u202e" + "x" * 80)
    label(model, {"id": id_, "label": "good"})
    label(model, {"id": id_, "label": MARKUP})
    page = visit(model.page_url, "status of 404", viewport={"width": 320, "height": 640})
    look_up(page, f"{id_} ")
    expect(page.locator("#case h3").first).to_have_text(f"Case {id_}".replace("\u202e", "\\u202e"))
    served, shown = case(model, id_)["prediction"], facts(page, "#case")
    assert (shown["Outcome"], shown["Predicted"]) == (f"“{MARKUP}”",) * 2
    assert (shown["Probability"], shown[MARKUP]) == (percent(served["probability"]), f"{MARKUP}0")
    assert shown["Earlier"].startswith("“good”")
    reasons = served["contributions"]
    expect(page.locator("#case th")).to_contain_text([one["feature"] for one in reasons])
    expect(page.locator("#case .reason")).to_have_text([r["note"] for r in reasons if "note" in r])

    page.get_by_role("button", name="History of this").click()
    expect(page.locator("#entity h3").first).to_have_text(f"{MARKUP} {MARKUP}0")
    expect(page.locator("#entity tbody tr").first.locator("td").last).to_have_text("31")
    assert f"Usual n{MARKUP}" in facts(page, "#entity")
    expect(page.locator("#curve-note")).to_contain_text(f"of “n{MARKUP}” on the log-odds of “<img")
    expect(page.locator("main img")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == 320

    look_up(page, "2")
    expect(page.locator("#case")).to_contain_text("only for flagged cases")
    expect(page.locator("#entity")).to_be_empty()
    page.locator("#lookup-kind").select_option(MARKUP)
    look_up(page, "<b>nobody")
    expect(page.locator("#entity .error")).to_contain_text("'<b>nobody' has no history")


def test_a_read_token_tries_thresholds_and_predictions_but_sees_no_case(start_server, visit):
    server = start_server("--token", "s3cret-w", "--read-token", "s3cret-r")
    server.http.headers["Authorization"] = "Bearer s3cret-w"
    with_a_flagged_case(model := Remote(server, "m"), "first")
    label(model, {"id": "first", "label": MARKUP})
    page = visit(server.url, tolerates="status of 40[13]")
    expect(page.locator("#token")).to_be_focused()
    page.keyboard.type("s3cret-r\n")
    expect(page.locator("#threshold-note")).to_contain_text("From 1 settled case,")
    look_up(page, "first")
    expect(page.locator("#case")).to_contain_text("only a write token")
    result = predict(page, **{f"n{MARKUP}": 3})
    expect(result).to_contain_text(re.compile("likely.*need a write token"))
