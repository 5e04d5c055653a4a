import numpy as np
import pytest

from dogvane.evaluation.doubts import doubts
from dogvane.evaluation.history import History
from dogvane.formats.files.reader import FileOptions, read_file

RNG = np.random.default_rng(0)
FRAUD = (RNG.random(2000) < 0.05).astype(int)
NOISE = RNG.normal(size=2000).round(4)
ROWS = np.arange(2000)


@pytest.fixture
def notes(tmp_path):
    def notes(cells, labels=FRAUD, **flags):
        lines = (f"{n},{c},{y}\n" for n, c, y in zip(NOISE, cells, labels, strict=True))
        (tmp_path / "rows").write_text("noise,x,outcome\n" + "".join(lines))
        with read_file(tmp_path / "rows", options := FileOptions(label="outcome", **flags)) as file:
            return doubts(History(file), options)

    return notes


LEAKS = {
    "a reason": np.where(FRAUD, RNG.choice(["stolen", "lost"], 2000), "none"),
    "a case number, else empty": [f"case{n}" if y else "" for n, y in enumerate(FRAUD)],
    "an amount, else empty": np.where(FRAUD, NOISE.astype(str), ""),
    "an amount, else 0": FRAUD * np.abs(NOISE),
    "a score": FRAUD * 20 + NOISE,
    "a word": [f"order {n} was {'refunded' if y else 'sent'} today" for n, y in enumerate(FRAUD)],
    "a tag": np.where(FRAUD, "['card' 'disputed' 'web']", "['card' 'web']"),
    "a copy with a few slips": np.where(ROWS % 400 == 0, 1, FRAUD),
}
HONEST = {
    "an id": [f"u{n}" for n in ROWS],
    "a customer": [f"u{n}" for n in RNG.integers(0, 900, 2000)],
    "a row number": ROWS,
    "a text": [f"order {n} was sent on day {n % 7}" for n in ROWS],
    "a constant": ROWS * 0,
    "a strong feature": FRAUD * 3 + NOISE[::-1],
    "a reason for half the frauds": np.where(FRAUD & ROWS % 2, "stolen", "none"),
}


@pytest.mark.parametrize("cells", LEAKS.values(), ids=LEAKS)
def test_a_column_that_gives_the_label_away_is_named_with_it(notes, cells):
    (note,) = notes(cells)
    assert all(part in note for part in ("'x'", "'outcome'", "--ignore x"))


@pytest.mark.parametrize("cells", HONEST.values(), ids=HONEST)
def test_other_columns_are_not(notes, cells):
    assert notes(cells) == []


def test_a_file_sorted_by_label_is_told_from_one_with_runs(notes):
    halves = ROWS // 1000
    strays, appended = np.where(ROWS % 90 == 7, 1 - halves, halves), ROWS // 334 % 2
    for labels in (np.sort(FRAUD), -np.sort(-RNG.integers(0, 5, 2000)), strays, appended):
        (note,) = notes(ROWS * 0, labels)
        assert "sorted by its label" in note
    assert notes(ROWS * 0, ROWS // 20 % 2) == []
    assert notes(ROWS * 0, FRAUD | (ROWS // 30 == 9)) == []


def test_rows_in_time_order_are_not_told_to_be_sorted(notes):
    (note,) = notes(ROWS, (ROWS // 200 == 6).astype(int), time="x")
    assert "only one episode of 'outcome'" in note
    (note,) = notes(ROWS, ROWS // 400 % 2, time="x")
    assert "only a few episodes" in note
