"""Single labels that arrive together."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.api import ok, refused
from tests.support.labelling import case, hold, learned


def test_each_gets_its_own_answer_and_a_bad_one_spoils_no_other(model):
    model.create(rule="normalized")
    hold(model, [{"x": n} for n in range(120)])
    bodies = []
    for n in range(0, 120, 3):
        bodies += [{"id": f"p{n}", "label": 1}] * 2
        bodies += [[{"id": f"p{n + 1}", "label": 0}, {"id": f"none{n}", "label": 0}]]
        bodies += [[{"id": f"p{n + 2}", "label": 0}, {"id": f"p{n}", "label": 7}]]
    with ThreadPoolExecutor(32) as pool:
        responses = list(pool.map(lambda body: model.post("/labels", body), bodies))
    positions = []
    for at, n in zip(range(0, len(bodies), 4), range(0, 120, 3), strict=True):
        first, second, mixed = (ok(response, 202) for response in responses[at : at + 3])
        assert sorted(one["duplicate"] for one in (first, second)) == [[], [f"p{n}"]]
        assert first["accepted"] + second["accepted"] == 1
        assert (mixed["accepted"], mixed["unknown"]) == (1, [f"none{n}"])
        assert "sample 2: the label is 7" in refused(responses[at + 3], 400)
        positions += [one["position"] for one in (first, second, mixed) if one["accepted"]]
    assert len(set(positions)) < len(positions), "none shared an entry"
    assert learned(model, 80)["pending"] == 40
    assert [case(model, f"p{n}")["label"] for n in range(3)] == [1, 0, None]
