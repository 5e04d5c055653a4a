"""The compiled reader gives exactly what the JSON library gives, or nothing."""

import itertools
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dogvane.formats.bodies.json_scanner import scan_samples
from dogvane.formats.bodies.records import RecordDecoder
from dogvane.formats.bodies.rows import SentRow
from dogvane.formats.saved.batches import pack_batch, unpack_batch
from dogvane.samples.batch import Dense
from dogvane.samples.nested import DEEPEST, LONGEST_LIST
from dogvane.samples.rows import as_cells
from dogvane.samples.sample import Sample, batch_of
from tests.support import strategies
from tests.support.models import assert_same, make, payments
from tests.support.rows import labels_in, weights_in
from tests.support.strategies import quick

LIBRARY = RecordDecoder(Sample)


def scan(body, lines=False, labelled=True):
    rows = scan_samples(body, lines=lines, labelled=labelled, on_loop=False)
    return rows and rows.batch


def spelled_out(batch):
    """Every cell in its order, to the bit. A set's repeated members count once, as in a model."""
    cells = as_cells(batch.features) if isinstance(batch.features, Dense) else batch.features
    strings, types = [*cells.strings, None], cells.types or [None] * len(cells.fields)
    each = zip(cells.field.tolist(), cells.number.tolist(), cells.string.tolist(), strict=True)
    each = [(cells.fields[f], types[f], number.hex(), strings[s]) for f, number, s in each]
    spans = zip(cells.starts[:-1], cells.starts[1:], strict=True)
    rows = [list(dict.fromkeys(each[start:stop])) for start, stop in spans]
    return rows, cells.widths.tolist(), repr(labels_in(batch)), weights_in(batch)


def scanned_alike(body, lines=False):
    """Whether it was scanned at all. If so, the library must accept it and agree."""
    scanned = scan_samples(body, lines=lines, labelled=True, on_loop=False)
    if scanned is not None:
        samples = LIBRARY.decode(body, "NDJSON" if lines else "JSON", 65_536)
        stored = unpack_batch(pack_batch(scanned.batch))
        assert spelled_out(stored) == spelled_out(batch_of(samples)), body[:300]
        assert [(one.row, one.id, json.loads(one.features)) for one in scanned.sent] == [
            (row, str(one.id), one.features)
            for row, one in enumerate(samples)
            if one.id is not None
        ]
    return scanned is not None


def holding(*values):
    return b"[%b]" % b",".join(b'{"features":{"v":%b},"label":1}' % v.encode() for v in values)


samples = st.fixed_dictionaries(
    {
        "features": strategies.events | st.lists(strategies.values, min_size=1, max_size=3),
        "label": strategies.labels,
    },
    optional={"weight": strategies.weights, "id": st.sampled_from([7, "é", None])},
)
styles = st.sampled_from([{}, {"indent": 1}, {"separators": (",", ":"), "ensure_ascii": False}])


@quick
@given(st.lists(samples, min_size=1, max_size=4), styles)
def test_whatever_is_scanned_is_what_the_library_reads(given, style):
    body = json.dumps(given, **style).encode()
    lines = "\r\n".join(map(json.dumps, given)).encode()
    assert scanned_alike(lines, lines=True) == (scanned := scanned_alike(body))
    # Only a name that may come by two paths is left to the library.
    assert scanned or b'"a.b"' in body or b'"0"' in body


def test_a_model_learns_the_same_bits_from_either():
    events = [
        {"note": row.pop("note", None), "in": row, "tags": ["b", f"t{n % 7}", "b"], "v": [n, 0.5]}
        | {"at": f"2024-03-{n % 28 + 1:02}T{n % 24:02}:15:00+13:00"}
        for n, (row, _, _) in enumerate(payments(300))
    ]
    body = json.dumps([{"features": e, "label": n % 3 == 0} for n, e in enumerate(events)]).encode()
    fast, general = make(), make()
    fast.learn(scan(body))
    general.learn(batch_of(LIBRARY.decode(body, "JSON", 65_536)))
    assert_same(fast, general)


def test_any_byte_at_any_place_in_a_string_or_a_number_is_read_as_the_library_reads_it():
    scanned = 0
    for value in (b'"abcdefghij"', b"123456789.25"):
        for at, byte in itertools.product((1, 2, 7, 8, 9), range(256)):
            changed = value[:at] + bytes([byte]) + value[at + 1 :]
            scanned += scanned_alike(b'[{"features":{"v":%b},"label":1}]' % changed)
    assert scanned > 500


def test_numbers_are_rounded_as_python_rounds_them():
    rng = random.Random(0)
    digits = [str(rng.randrange(1, 10 ** rng.randint(1, 21))) for _ in range(50_000)]
    numbers = [f"{rng.choice('- ').strip()}{d}e-{rng.randint(0, 25)}" for d in digits]
    assert scan(holding(*numbers)).features.values[:, 0].tolist() == list(map(float, numbers))


@pytest.mark.parametrize(
    "value",
    [
        *("-0", "-0.0", "0e0", "1E+2", "9007199254740991", "9007199254740993", "1e-400"),
        *("0." + "1" * 30, r'"a\\"', r'"\ud83d\ude00"', "[]", "{}", "[null, 1]"),
        "4503599627370497.5",  # exactly between two floats
        "[" * (DEEPEST - 1) + "1" + "]" * (DEEPEST - 1),
    ],
)
def test_edge_cases_are_scanned(value):
    assert scanned_alike(holding("0", value))


@pytest.mark.parametrize(
    "value",
    [
        *("01", "-", "1.", ".5", "1e", "1e+", "+1", "NaN", "nul", "truee", "1,2", "", "[1,]"),
        *("1e999", "1e31", "9" * 400, "1e" + "9" * 30, r'"\ud800"', '"\t"', '"\0"', '"a', '"\\'),
        *('1,"v":2', '{"a":1},"v":{"b":1}', '{"a":1},"v.a":2', r'1,"\u0076":2'),
        "[" * DEEPEST + "1" + "]" * DEEPEST,
        json.dumps([0] * (LONGEST_LIST + 1)),
        json.dumps({"k" * 255: 1}),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_what_is_wrong_or_given_twice_is_left_to_the_library(value):
    assert scan(holding('"' + "room " * 20_000 + '"', value)) is None


def test_rows_to_predict_are_scanned_with_their_ids_and_the_text_of_their_features():
    assert scan(b'[{"features":[1]},{"features":[2],"label":0}]', labelled=False).labels is None
    body = b'[{"features":[1]},{"features": { "a": [2.50] } ,"id":0},{"id":"b","features":{}}]'
    rows = scan_samples(body, lines=False, labelled=False, on_loop=False)
    assert list(rows.sent) == [SentRow(1, "0", b'{ "a": [2.50] }'), SentRow(2, "b", b"{}")]
    assert rows.part(2, 3).sent == [SentRow(0, "b", b"{}")]
    for bad in (b'""', b"true", b"1.5", b'"%b"' % (b"x" * 257)):
        assert scan(body.replace(b'"b"', bad), labelled=False) is None
    assert scan(b'[{"features":[1],"label":0},{"features":[2]}]') is None


def test_the_event_loop_scans_only_what_leaves_little_to_python():
    easy, accented = (holding(*[word] * 5000) for word in ('"plain"', '"é"'))
    names = json.dumps([{"features": {f"k{n}": 1 for n in range(2000)}, "label": 1}], indent=9)
    for body in (easy, accented, names.encode()):
        assert scan(body) is not None
        hurried = scan_samples(body, lines=False, labelled=True, on_loop=True)
        assert (hurried is not None) == (body is easy)


def test_damaged_bodies_are_never_read_otherwise_than_by_the_library():
    rng, scanned = random.Random(1), 0
    event = {"a": 1.5, "b": {"c": "x y", "d": ["p", -20, None]}}
    given = [{"features": event, "label": 0, "weight": 3}, {"features": [1, "z"], "label": "s"}] * 2
    bodies = {False: json.dumps(given), True: "\n".join(map(json.dumps, given))}
    pieces = [*'019.-e"\\,:{}[] \n\0é', "", '"a"', '"id"', '"label"', "true", "null", "[1]", "1.0"]
    for _ in range(6000):
        lines = rng.random() < 0.5
        body = bodies[lines]
        for _ in range(rng.randint(1, 2)):
            old = rng.choice([*body, *['"b"', '"weight"', '"label"', "1.5", "3", "0", '"s"'] * 5])
            at, new = body.find(old, rng.randrange(len(body))), rng.choice(pieces)
            once = body[:at] + new + body[at + len(old) :] if at >= 0 else body[: at * 3]
            body = rng.choice([once, body.replace(old, new)])
        scanned += scanned_alike(body.encode(), lines)
    assert 200 < scanned < 5000
