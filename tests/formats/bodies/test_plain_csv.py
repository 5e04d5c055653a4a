"""The quick way through a CSV body gives what the reader of files gives, or leaves it to that."""

import random

import pytest

from dogvane.features.schema import Schema
from dogvane.formats.bodies.plain_csv import read_plain_csv
from dogvane.formats.files.reader import decode_table
from dogvane.model.settings_checks import parse_settings
from dogvane.samples.limits import Limits
from tests.support.rows import features_in, labels_in

NUMBERS = ["1.250", "-3", "", "NA", "0.30000000000000004", "007", '"2.5"', "1e-30", "+.5", "9" * 20]
STRINGS = ["NZ", "420", "", "n/a", '"a, ""b"""', '5" disk', "Zürich", '"two\nlines"', "a b", '""']
ODD = [" a", "a ", "1,5", '"1,5"', "yes", "1e99", "inf", '"x', '"x"y', "[1]", "['a']", "\t", "\0"]
ODD += ["e\u0301", "\xa0a", "Total", "\r", '"a\r\nb"', "\n", ",", "1.5.", "12kg", "\ufeff", "-"]
HEADER = ["amount", "city", "count", "note", "order", "label"]


def schema(**settings):
    types = {"amount": "number", "count": "number", "city": "category", "note": "text"}
    return Schema(parse_settings({"types": types, **settings}, Limits()), Limits())


def body(rng, odd):
    kinds = [NUMBERS, STRINGS, NUMBERS[:2], STRINGS, STRINGS, ["1", "0", "true", "0.0"]]
    rows = [[rng.choice(cells) for cells in kinds] for _ in range(rng.randrange(1, 6))]
    if odd and rng.random() < 0.2:
        other = [HEADER, [""] * 6, ["kg", "", "m", "", "", ""], ["", "Total", "9", "", "", "7"]]
        rows.insert(rng.choice([0, len(rows)]), rng.choice(other))
    elif odd:
        rng.choice(rows)[rng.randrange(6)] = rng.choice(ODD)
    end = rng.choice(["\n", "\r\n"])
    return (end.join(map(",".join, [HEADER, *rows])) + rng.choice(["", end])).encode()


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("odd", [False, True])
@pytest.mark.slow
def test_it_gives_the_rows_that_the_reader_of_files_gives(labelled, odd):
    rng, taken = random.Random(0), 0
    for _ in range(400 if odd else 100):
        known, query = rng.choice(
            [(schema(ignore=["order"]), {}), (schema(classes="open"), {"ignore": "order"})]
        )
        data = body(rng, odd)
        if (quick := read_plain_csv(data, query, known, labelled)) is not None:
            slow, _ = decode_table(data, query, known, labelled, None)
            assert features_in(quick) == features_in(slow), data
            assert quick.features.types == slow.features.types
            assert not labelled or labels_in(quick) == labels_in(slow)
            taken += 1
    assert taken > (20 if odd else 90)


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("amount,new,label\n1,2,1\n", {}),
        ("amount,label\n-999,1\n", {"missing": "-999"}),
        ("amount,label\n" + "".join(f"1,c{n}\n" for n in range(300)), {}),
        ("amount,label\n1,1\n" + "\n" * 100, {}),
        ("amount,label\n", {}),
    ],
    ids=range(5),
)
def test_what_it_cannot_be_sure_of_is_left(text, query):
    assert read_plain_csv(text.encode(), query, schema(classes="open"), True) is None
