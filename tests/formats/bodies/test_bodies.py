import contextlib
import json
import tracemalloc

import msgpack
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dogvane.errors import DogvaneError, InvalidInput, InvalidSample, TooLarge, UnsupportedFormat
from dogvane.formats.bodies import json_scanner
from dogvane.formats.bodies import labels as label_bodies
from dogvane.formats.bodies.decoder import (
    CSV,
    JSON,
    MSGPACK,
    NDJSON,
    Body,
    decode_object,
    decode_outside,
    decode_rows,
)
from dogvane.formats.bodies.encoder import encode_batch
from dogvane.formats.bodies.labels import LateLabel
from dogvane.formats.bodies.records import RecordDecoder
from dogvane.formats.bodies.rows import SentRow
from dogvane.formats.saved.batches import pack_batch, unpack_batch
from dogvane.samples.sample import Sample, batch_of
from tests.support import strategies
from tests.support.models import make
from tests.support.rows import rows_in
from tests.support.strategies import quick, rows_given

GOOD = b'{"features": {"a": 1, "b": 2}, "label": 1}'
ENCODERS = {
    JSON: lambda samples: json.dumps(samples).encode(),
    NDJSON: lambda samples: "\r\n\n".join(map(json.dumps, samples)).encode(),
    MSGPACK: msgpack.packb,
}


def decode_labels(data, media_type):
    return label_bodies.decode_labels(Body(data, media_type), 65_536)


def ingest(body, media_type=JSON):
    """All that the server does with a body before it looks at the model."""
    return unpack_batch(pack_batch(decode_rows(Body(body, media_type)).batch))


@quick
@given(strategies.samples)
def test_every_format_gives_the_same_rows(samples):
    for media_type, encode in ENCODERS.items():
        assert rows_in(ingest(encode(msgspec.to_builtins(samples)), media_type)) == rows_given(
            samples
        )
    assert rows_in(ingest(*encode_batch(batch_of(samples)))) == rows_given(samples)


@quick
@given(st.lists(strategies.events, min_size=1, max_size=3))
def test_every_format_gives_the_same_rows_of_nested_events(events):
    try:
        batch = batch_of([Sample(event, 1) for event in events])
    except InvalidSample:
        return  # It has one name twice.
    samples = [{"features": event, "label": 1} for event in events]
    for media_type, encode in ENCODERS.items():
        assert pack_batch(ingest(encode(samples), media_type)) == pack_batch(batch)
    assert rows_in(ingest(*encode_batch(batch))) == rows_in(batch)


@pytest.mark.parametrize(
    "media_type", ["", "application/x-www-form-urlencoded", "Application/JSON; charset=utf-8"]
)
def test_json_is_assumed_when_the_type_is_missing_or_is_curls(media_type):
    assert rows_in(ingest(GOOD, media_type)) == [({"a": 1, "b": 2}, 1, 1)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("media_type", [JSON, NDJSON])
def test_json_from_windows_tools_is_read(encoding, media_type):
    assert len(ingest(GOOD.decode().encode(encoding), media_type)) == 1


def test_another_type_is_unsupported():
    with pytest.raises(UnsupportedFormat, match="application/xml"):
        ingest(GOOD, "application/xml")
    with pytest.raises(UnsupportedFormat):
        decode_labels(b"id,label\n1,1", CSV)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b"NaN", "NaN"),
        (b"-Infinity", "Infinity"),
        (b"1e999", "out of range"),
        (b"1e200", "out of range"),
        (b"9" * 400, "out of range"),
        (b"9" * 5000, "out of range"),
        (rb'"a\ud800"', "surrogate"),
        (rb'"\udc00 \" b"', "surrogate"),
    ],
    ids=lambda value: value[:12],
)
@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("media_type", [JSON, NDJSON])
def test_a_bad_json_value_is_named_with_its_sample_and_feature(value, cause, named, media_type):
    features = b'{"a": 1, "b": %b, "c": 3}' if named else b"[1, %b, 3]"
    bad = b'{"features": %b, "label": 1}' % (features % value)
    body = b"[%b, %b]" % (GOOD, bad) if media_type == JSON else b"%b\n\n%b" % (GOOD, bad)
    with pytest.raises(InvalidSample, match=cause) as raised:
        ingest(body, media_type)
    assert (raised.value.row, raised.value.feature) == (1, "b" if named else "x1")


@pytest.mark.parametrize("value", [b"NaN", b"1e999", rb'"\ud800"', b"1e31"])
@pytest.mark.parametrize("before", [1, 5000], ids=["whole", "one by one"])
def test_a_bad_value_deep_in_an_event_is_named_by_its_path(value, before):
    bad = b'{"features": {"a": {"z": ["}", {}], "b": [0, {"c": %b}]}}, "label": 1}' % value
    with pytest.raises(InvalidSample) as raised:
        ingest(b"[%b]" % b",".join([GOOD] * before + [bad]))
    assert (raised.value.row, raised.value.feature) == (before, "a.b.1.c")


def test_features_by_position_are_not_nested():
    with pytest.raises(InvalidSample, match=r"feature 'x1': .* not array; .* as an object"):
        ingest(b'{"features": [1, [2]], "label": 1}')


@pytest.mark.parametrize("media_type", ENCODERS)
@pytest.mark.parametrize(
    ("rows", "nested", "message"),
    [(1, False, "sample 1 has over 4,000"), (1, True, "sample 1 has"), (2000, True, "4,000 diff")],
)
@pytest.mark.slow
def test_a_body_of_distinct_keys_is_refused_before_it_is_built(media_type, rows, nested, message):
    events = [{f"k{row}-{n}": 1 for n in range(100_000 // rows)} for row in range(rows)]
    body = ENCODERS[media_type]([{"features": {"in": e} if nested else e} for e in events])
    decoder = RecordDecoder(Sample)
    syntax = {JSON: "JSON", NDJSON: "NDJSON", MSGPACK: "msgpack"}[media_type]
    tracemalloc.start()
    try:
        with pytest.raises(TooLarge, match=message):
            decoder.decode(body, syntax, 1000)
        assert tracemalloc.get_traced_memory()[1] < 3 * len(body)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("media_type", ENCODERS)
def test_a_large_body_gives_the_rows_of_its_parts(media_type):
    sample = {"id": "a", "label": 1, "features": {"a": {"b": [1.5, "x"]}, "c": ",[{" * 100_000}}
    labels = decode_labels(ENCODERS[media_type]([sample, {"id": "b", "label": 0}]), media_type)
    flat = {"a.b.0": 1.5, "a.b": ["x"], "c": sample["features"]["c"]}
    assert labels == [LateLabel("a", 1, features=flat), LateLabel("b", 0)]


@pytest.mark.parametrize("value", [float("nan"), float("inf"), 1e200, {1: 2}, b"bytes"])
def test_a_bad_msgpack_value_is_named_with_its_sample_and_feature(value):
    samples = [{"features": {"a": 1, "b": v, "c": 3}, "label": 1} for v in (2, value)]
    with pytest.raises(InvalidSample, match="sample 2, feature 'b'"):
        ingest(msgpack.packb(samples), MSGPACK)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"", "the body is empty"),
        (b"[]", "no samples"),
        (b"[1]", "sample 1: a sample must be an object"),
        (b'{"label": 1}', "'features' is missing"),
        (b'{"features": [1]}', "label is missing"),
        (b'{"features": 1, "label": 1}', "a list or an object"),
        (b'{"features": [1], "lable": 1}', "unknown key 'lable'"),
        (b'{"features": [1], "%b": 1}' % (b"x" * 10_000), "unknown key"),
        (b'{"features": [1], "label": 18446744073709551616}', "label"),
        (b'{"features": [1], "label": 1, "weight": "2"}', "weight must be a number"),
        (b'{"features": ["\xff"], "label": 1}', "UTF-8"),
        (rb'{"label":1,"features":["\ud800"]}', "sample 1, feature 'x0'.*surrogate"),
        (rb'[%b, {"features": {"\ud800": 1}, "label": 1}]' % GOOD, "sample 2: .*surrogate"),
        (GOOD[:-1], "truncated"),
        (GOOD + b"\n" + GOOD, "application/x-ndjson"),
        (b"a,label\n1,1\n", "text/csv"),
        (b"PAR1\x15\x04,\xe0\n", "application/vnd.apache.parquet"),
        (b"ARROW1\0\0\xff\xff", "application/vnd.apache.arrow.file"),
        (b'{"order": {"total": 1}}', "own keys go under 'features'"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_body_gets_a_short_message_with_the_cause(body, message):
    with pytest.raises(InvalidInput, match=message) as raised:
        ingest(body)
    assert len(str(raised.value)) < 200


SIZE = 2**20


@pytest.mark.parametrize(
    ("body", "media_type"),
    [
        (b"[" * SIZE, JSON),
        (b"[" + b"{}," * (SIZE // 3), JSON),
        (b'{"features": [' + b"[]," * (SIZE // 3), NDJSON),
        (b"\xdd\xff\xff\xff\xff", MSGPACK),
        (b'{"features": {"a": ' + b"[" * SIZE, JSON),
        (b'{"label": 1, "features": {"a": [' + b"[]," * (SIZE // 3) + b"1]}}", NDJSON),
        (b"\x81\xa8features\x81\xa1a" + b"\xdc\xff\xff" * 40_000, MSGPACK),
        (b"\x81\xa8features\xdd\x7f\xff\xff\xff\x01", MSGPACK),
        (b"\x81\xa8features\xdf\x7f\xff\xff\xff", MSGPACK),
        (b"\x81\xa8features\xc6\x7f\xff\xff\xff", MSGPACK),
        (b"\x81\xa8features" + b"\x91" * SIZE, MSGPACK),
        (b"\xdd\x00\x10\x00\x00" + b"\x80" * SIZE, MSGPACK),
        (b"\xdd\x00\x08\x00\x00" * (SIZE // 6), MSGPACK),
    ],
    ids=lambda value: ascii(value[:16]),
)
@pytest.mark.parametrize("decode", [ingest, decode_labels, decode_object])
@pytest.mark.slow
def test_bombs_and_lying_lengths_are_refused_in_bounded_memory(body, media_type, decode):
    json_scanner.warm_up()
    tracemalloc.start()
    try:
        with pytest.raises(DogvaneError):
            decode(body, media_type)
        assert tracemalloc.get_traced_memory()[1] < 20 * SIZE
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("make", "media_type"),
    [
        (lambda: msgpack.packb({"features": [None] * (2**20 + 1), "label": 1}), MSGPACK),
        (lambda: msgpack.packb([{"features": [None] * 2**16, "label": 1}] * 65), MSGPACK),
        (lambda: b"a," * 10_000 + b"label", CSV),
    ],
)
def test_what_is_cheap_to_send_and_dear_to_lay_out_is_too_large(make, media_type):
    with pytest.raises(TooLarge):
        ingest(make(), media_type)


SEEDS = [
    (JSON, b'[{"features": {"a": -1.5e3, "b": "\\ud83d\\ude00"}, "label": "x", "id": 4}]'),
    (NDJSON, b'{"features": [1, null], "label": 1, "weight": 2}\n{"id": "a", "label": 0}'),
    (MSGPACK, msgpack.packb([{"features": {"a": 1.5, "b": "c"}, "label": True, "id": "a"}])),
    (MSGPACK, encode_batch(batch_of([Sample({"a": 1, "b": 2}, "x", 2.0)]))[0]),
    (CSV, b'a;b;label\r\n1,5;"x ""y""";yes\n\n(2);NA;no\n'),
]
PIECES = [
    b"NaN",
    b"1e999",
    b'"',
    b"\\",
    b"\\ud800",
    b"[",
    b"{",
    b"\n",
    b"\r",
    b"\0",
    b"\xef\xbb\xbf",
]
edits = st.tuples(
    st.integers(0, 200), st.integers(0, 3), st.binary(max_size=3) | st.sampled_from(PIECES)
)


@pytest.mark.parametrize(("media_type", "seed"), SEEDS, ids=[seed[0] for seed in SEEDS])
@quick
@given(st.lists(edits, min_size=1, max_size=3))
@pytest.mark.slow
def test_a_damaged_body_raises_nothing_but_our_own_errors(media_type, seed, changes):
    body = seed
    for at, cut, piece in changes:
        at %= len(body) + 1
        body = body[:at] + piece + body[at + cut :]
    outside = {b"features": body, b"label": body[-3:], b"weight": body[-1:]}
    messages = []
    for decode in (ingest, decode_labels, decode_object, lambda *_: decode_outside(outside)):
        try:
            decode(body, media_type)
        except DogvaneError as error:
            messages.append(str(error))
    assert all(0 < len(message.encode()) < 2000 for message in messages)
    with contextlib.suppress(DogvaneError):
        assert len(decode_rows(Body(body, media_type), labelled=False)) > 0


def test_one_query_is_told_from_a_list_of_one():
    one = b'{"features": [1], "id": "a"}'
    rows = decode_rows(Body(one), labelled=False)
    assert (rows.samples, rows.single) == ([Sample([1], id="a")], True)
    assert rows.with_ids(make().schema) == [SentRow(0, "a", b"[1]")]
    assert decode_rows(Body(b"[%b]" % one), labelled=False).single is False


@pytest.mark.parametrize("media_type", ENCODERS)
@pytest.mark.parametrize("count", [2, 200, 4000])
@pytest.mark.parametrize("more", [{}, {"a.b": 1}], ids=["scanned", "left to the library"])
@pytest.mark.slow
def test_rows_with_ids_keep_their_features_as_sent_less_the_ignored(media_type, count, more):
    event = {"a": {"b": [1.5, "x"], "mail": "me@example.com"}}
    given = [{"features": more}, *({"id": n, "features": event} for n in range(1, count))]
    rows = decode_rows(Body(ENCODERS[media_type](given), media_type), labelled=False)
    for ignore, kept in ([], event), (["a.mail"], {"a": {"b": [1.5, "x"]}}):
        found = rows.with_ids(make(ignore=ignore).schema)
        assert [(one.row, one.id, json.loads(one.features)) for one in found] == [
            (n, str(n), kept) for n in range(1, count)
        ]


def test_late_labels_keep_0_and_false_and_spell_their_ids():
    body = b'[{"id": 7, "label": 0}, {"id": "b", "label": false, "features": [1]}]'
    assert decode_labels(body, JSON) == [LateLabel(7, 0), LateLabel("b", False, features=[1])]


@pytest.mark.parametrize(
    ("late", "message"),
    [
        ({"label": 1}, "sample 2: the key 'id' is missing"),
        ({"id": "a"}, "sample 2: it has no .label."),
        ({"id": "a", "label": [1]}, "sample 2"),
        ({"id": "a" * 300, "label": 1}, "sample 2: the id is longer"),
        ({"id": "a", "label": 1, "weight": -1}, "sample 2: the weight"),
        ({"id": "a", "label": 1, "features": {"b": 1e200}}, "sample 2, feature 'b'"),
    ],
)
def test_a_bad_late_label_is_named(late, message):
    with pytest.raises(InvalidSample, match=message):
        decode_labels(json.dumps([{"id": "z", "label": 1}, late]).encode(), JSON)


def test_a_document_is_read_from_json_or_msgpack_and_may_be_absent():
    document = {"eta": 0.1, "classes": ["a", "b"], "anneal": {"after": 5}, "reference": None}
    assert decode_object(json.dumps(document).encode(), JSON) == document
    assert decode_object(msgpack.packb(document), MSGPACK) == document
    assert decode_object(b"", "") == {}


@pytest.mark.parametrize(
    ("given", "label"),
    [(b"1", 1), (b"-1", -1), (b"false", False), (b"True", True), (b"spam", "spam"), (b'"a"', "a")],
)
def test_an_outside_entry_is_a_sample(given, label):
    sample = decode_outside({b"features": b"[0.3,-1.2]", b"label": given, b"weight": b"2"})
    assert (sample, type(sample.label)) == (Sample([0.3, -1.2], label, 2.0), type(label))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({b"features": b"[1]"}, "'label' is missing"),
        ({b"junk\xff": b"1"}, "unknown field"),
        ({b"features": b"[1,NaN]", b"label": b"1"}, "feature 'x1': NaN"),
        ({b"features": b'[1],"weight":3', b"label": b"1"}, "not valid JSON"),
        ({b"features": b"[1]", b"label": b"\xff"}, "not UTF-8"),
        ({b"features": b"[1]", b"label": b"NaN"}, "label"),
        ({b"features": b"[1]", b"label": b"null"}, "label"),
        ({b"features": b"[1]", b"label": b"1", b"weight": b"much"}, "weight"),
    ],
)
def test_a_bad_outside_entry_gives_its_reason(fields, message):
    with pytest.raises(InvalidSample, match=message):
        batch_of([decode_outside(fields)])
