"""The form that tries a prediction, in a real browser against a real server."""

import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.page.browsing import predict, shown
from tests.support.api import series

PAYMENTS = [
    {"features": {"amount": 50 + 40 * (n % 2), "country": ["NZ", "AQ"][n % 2]}, "label": n % 2}
    for n in range(100)
]


def kinds_of_fields(page):
    inputs = page.locator("#fields label")
    return dict(inputs.evaluate_all("all => all.map((one) => [one.textContent, one.className])"))


def test_the_form_has_a_field_of_the_right_kind_for_each_feature(show, model):
    def sample(spam, number):
        features = {
            "geo:country": "AQ" if spam else "NZ",
            "colour=red": number % 2,
            "colour=blue": number % 3,
            "sensor:heat": spam + number % 5,
            "note": "win a free prize now" if spam else "see you at 10 tonight",
        }
        return {"features": features, "label": spam}

    version = model.learn([sample(n % 7 < 3, n) for n in range(300)])["version"]
    page = show(model)
    expect(page.locator("#fields label")).to_have_count(5)
    assert kinds_of_fields(page) == {
        "geo:country": "category",
        "colour=red": "number",
        "colour=blue": "number",
        "sensor:heat": "number",
        "note": "text",
    }
    options = page.locator("#fields option")
    assert options.evaluate_all("all => all.map((one) => one.value)") == ["AQ", "NZ"]
    assert not any("/predict?" in address for address in page.addresses)

    version = model.learn([{"features": {"geo:city": "Oslo"}, "label": 0}])["version"]
    expect(page.locator("#fields label")).to_have_count(6)
    assert kinds_of_fields(page)["geo:city"] == "category"

    entered = {"geo:country": "AQ", "sensor:heat": 2.5, "note": "free prize"}
    result, expected = predict(page, **entered), model.predict(entered)
    expect(result.locator("strong")).to_have_text("Label 1")
    expect(result).to_contain_text(f"{expected['probability']:.1%} likely")
    expect(result).to_contain_text(f"score {shown(expected['score'], 3)}")
    expect(result).to_contain_text("note:prize")

    page.get_by_label("JSON", exact=True).check()
    expect(page.locator("#json")).to_have_value(re.compile('"sensor:heat": 2.5'))
    page.tolerated.append("status of 400")
    for text, outcome in [
        ("{oops", "That is not JSON"),
        ('{"sensor:heat": "warm"}', "sensor:heat"),
        ('{"features": {"geo:country": "NZ", "note": "see you tonight"}}', "Label 0"),
    ]:
        page.locator("#json").fill(text)
        expect(predict(page).locator("p").first).to_contain_text(outcome)
    assert (model.get()["version"], model.get()["pending"]) == (version, 0)


def test_the_form_says_what_it_did_not_understand_and_holds_back_the_answer(show, model):
    model.learn(PAYMENTS)
    page = show(model)
    verdict = page.locator("#prediction strong")
    expect(predict(page, amount="55,5")).to_contain_text("“55,5” in amount is not a number")
    expect(predict(page, amount="55.5", country="XY")).to_contain_text("never seen “country=XY”")
    expect(verdict).to_be_hidden()
    page.get_by_text("Show the answer").click()
    expect(verdict).to_be_visible()

    page.get_by_label("JSON", exact=True).check()
    for text, complaint in [
        ('{"Amount": 90, "country": "AQ"}', "never seen “Amount”"),
        ('{"feature": {"amount": 90}}', "never seen “feature.amount”"),
        ('{"label": 1}', "never seen “label”"),
        ("{}", "No feature has a value"),
        ("90", "Give the features as an object"),
    ]:
        page.locator("#json").fill(text)
        expect(predict(page)).to_contain_text(complaint)
        expect(verdict).to_be_hidden()


def test_a_field_takes_a_set_and_unknown_words_alone_get_no_answer(show, model):
    def sample(n):
        tags = [["gift", "rush"], ["new"], ["gift"]][n % 3]
        note = ["leave it at the door", "ring me when you come"][n % 2]
        return {"features": {"order": {"tags": tags}, "note": note}, "label": n % 3 == 0}

    model.learn([sample(n) for n in range(120)])
    page = show(model)
    expect(predict(page, note="qwzx zzkk")).to_contain_text("no weight for any word")
    expect(page.locator("#prediction strong")).to_be_hidden()
    result = predict(page, note="", **{"order.tags": "rush, gift"})
    score = model.predict({"order": {"tags": ["gift", "rush"]}})["score"]
    expect(result.locator("caption")).to_contain_text(f"score {shown(score, 3)}")
    terms = [float(one.replace("−", "-")) for one in result.locator(".value").all_inner_texts()]
    assert (len(terms), sum(terms)) == (3, pytest.approx(score, abs=0.002))
    switch = page.get_by_label("JSON", exact=True)
    switch.check()
    assert json.loads(page.locator("#json").input_value())["order.tags"] == ["rush", "gift"]
    page.locator("#json").fill('{"order": {"tags": ["new", "gift"]}}')
    switch.uncheck()
    expect(page.locator("#fields").get_by_label("order.tags")).to_have_value("gift, new")


def test_the_json_switch_keeps_what_was_typed_and_drops_the_old_answer(show, model):
    model.learn(PAYMENTS)
    page = show(model)
    switch, text = page.get_by_label("JSON", exact=True), page.locator("#json")
    amount = page.locator("#fields").get_by_label("amount")
    expect(predict(page, amount=90)).to_contain_text("Label 1")
    switch.check()
    expect(page.locator("#prediction")).to_be_empty()
    for typed, complaint in [('{"amount": 1, oops', "not JSON"), ('{"features": [1]}', "named")]:
        text.fill(typed)
        switch.click()
        expect(page.locator("#prediction .error")).to_contain_text(complaint)
        expect(switch).to_be_checked()
        expect(text).to_have_value(typed)
    text.fill(typed := '{"amount": 7,   "card": {"cvc": "ok"}}')
    switch.uncheck()
    switch.check()
    expect(text).to_have_value(typed)
    switch.uncheck()
    expect(amount).to_have_value("7")
    expect(page.locator("#predict-note")).to_have_text("The JSON also sends “card.cvc”.")
    amount.fill("8")
    switch.check()
    assert json.loads(text.input_value()) == {"amount": 8, "card.cvc": "ok", "country": None}


def test_both_views_send_the_same_features_and_neither_counts_as_traffic(show, server, model):
    model.create(types={"note": "text"})
    model.learn([one | {"features": one["features"] | {"note": "free prize"}} for one in PAYMENTS])
    page = show(model)
    switch = page.get_by_label("JSON", exact=True)

    def sent(**fields):
        with page.expect_request("**/predict?*") as asked:
            expect(predict(page, **fields)).to_contain_text("likely")
        return asked.value.post_data_json[0]["features"]

    typed = {"amount": 90, "country": "NZ", "note": "free\nprize"}
    assert sent(amount=" 90 ", country="NZ  ", note="free\nprize") == typed
    for _ in ("to JSON", "and back"):
        switch.click()
        assert sent() == typed
    switch.check()
    odd = {"amount": "12.5", "country": "N\nZ", "note": "free\r\nprize", "new": 1}
    page.locator("#json").fill(json.dumps(odd))
    switch.uncheck()
    assert sent() == odd
    assert model.get("/inputs")["predictions"] == 0
    counted = [key for key in series(server) if key[0] == "dogvane_predictions_total"]
    assert not any(("model", model.name) in key for key in counted)


@pytest.mark.parametrize("width", [320, 1360])
def test_no_field_of_a_long_form_is_cut_off(visit, model, width):
    model.learn([{"features": {f"f{k}": n + k for k in range(15)}, "label": n} for n in (0, 1)])
    page = visit(model.page_url, viewport={"width": width, "height": 640})
    expect(page.locator("#fields input")).to_have_count(15)
    last, whole = (page.locator(one).last.bounding_box() for one in ("#fields input", "#fields"))
    assert last["y"] + last["height"] <= whole["y"] + whole["height"]


def test_an_explanation_names_the_class_that_it_is_of(show, model):
    model.create(classes=["low", "mid", "high"], positive="high")
    model.learn(
        [{"features": {"band": band}, "label": band} for band in ["low", "mid", "high"] * 30]
    )
    page = show(model)
    for band, caption in [("low", "Why not “high”"), ("high", "Why “high”")]:
        result, score = predict(page, band=band), model.predict({"band": band})["score"]
        expect(result.locator("strong")).to_have_text(band)
        expect(result.locator("caption").last).to_have_text(f"{caption}: score {shown(score, 3)}")


def test_a_new_top_feature_gets_a_field_and_a_field_in_use_stays(show, model):
    random = np.random.default_rng(0)

    def samples(**signal):
        for label in random.integers(0, 2, 300).tolist():
            noise = {f"n{at:02}": random.normal() for at in range(60)}
            yield {"features": noise | dict.fromkeys(signal, label), "label": label}

    state = model.learn(list(samples()))
    page = show(model)
    lightest = state["feature_names"][np.abs(state["weights"]).argmin()]
    page.locator("#fields").get_by_label(lightest).fill("1.5")
    model.learn(list(samples(newest=True)))
    expect(page.locator("#fields").get_by_label("newest")).to_be_attached()
    expect(page.locator("#fields").get_by_label(lightest)).to_have_value("1.5")


def test_the_form_asks_for_no_derived_feature_and_shows_what_history_says(show, model):
    model.create(entities=["shop"])
    model.learn([{"features": {"shop": f"s{n % 20}"}, "label": n % 20 < 3} for n in range(300)])
    page = show(model)
    expect(page.locator("#fields label")).to_have_count(1)
    expect(predict(page, shop="s1")).to_contain_text("This shop had 15 positive labels in 15")
