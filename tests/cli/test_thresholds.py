"""`dogvane thresholds`, against the real server."""

import re

from tests.support.labelling import hold, label


def test_thresholds_are_printed_once_cases_are_settled(run, ask, model):
    hold(model.create(threshold=0.45), [{"x": n} for n in range(4)])
    assert "No case is settled yet" in run("thresholds", model.name).stderr
    label(model, [{"id": f"p{n}", "label": n == 0} for n in range(4)])
    printed = run("thresholds", model.name, "--try", 0.75).stdout
    assert "4 settled cases, 1 positive" in printed
    assert re.search(r"^0\.45 +4 .* 25\.0% +100\.0% +in force$", printed, re.MULTILINE)
    assert re.search(r"^0\.75 +0 .* - +0\.0% +tried$", printed, re.MULTILINE)
    assert re.search(r"^0\.\d to 0\.\d +4 +50\.0% +25\.0%$", printed, re.MULTILINE)
    assert ask("thresholds", model.name, "--days", 1) == model.get("/thresholds")
