"""What a table's columns are taken for, and the messages where that cannot be told."""

import gzip
import json
import random
import struct
import tracemalloc

import pytest
from multidict import MultiDict

from dogvane.errors import InvalidInput, TooLarge
from dogvane.features.schema import Schema
from dogvane.formats.bodies.decoder import CSV, Body, decode_rows
from dogvane.formats.files import delimited, source
from dogvane.formats.files.reader import read_file
from dogvane.model.settings_checks import parse_settings
from dogvane.samples.limits import Limits
from tests.support.rows import features_in, labels_in, rows_in

chunked = pytest.mark.usefixtures("any_chunks")


def column(*cells, delimiter=","):
    return f"x{delimiter}label\n" + "".join(f"{cell}{delimiter}1\n" for cell in cells)


def labelled(*labels):
    return "x,label\n" + "".join(f"1,{label}\n" for label in labels)


def schema(**settings):
    return Schema(parse_settings(settings, Limits()), Limits())


def body(text, *query, schema=None):
    return decode_rows(Body(text.encode(), CSV, MultiDict(query)), schema=schema).batch


@pytest.mark.parametrize(("delimiter", "mark", "extra"), [(",", ".", "0"), (";", ",", "(0)")])
def test_numbers_are_exactly_those_of_json(read, delimiter, mark, extra):
    rng = random.Random(0)
    floats = [struct.unpack("d", rng.randbytes(8))[0] for _ in range(2000)]
    spelled = [repr(value) for value in floats if abs(value) < 1e30]
    spelled += [f"{rng.uniform(-9, 9):.{rng.randrange(1, 30)}f}" for _ in range(2000)]
    spelled += ["9007199254740993", "2.2250738585072011e-308", "5e-324", "1e-400"]
    file = read(column(*(s.replace(".", mark) for s in spelled), extra, delimiter=delimiter))
    assert file.column("x")[:-1] == [float(json.loads(text)) for text in spelled]


@chunked
@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["1", "007", "A1", "B2", "C3"], "category", ["1", "007", "A1", "B2", "C3"]),
        (["yes", "no", "yes", "unknown"], "category", ["yes", "no", "yes", "unknown"]),
        (["", "NA", "red"], "category", [None, None, "red"]),
        (["4G", "5G", "3G"], "category", ["4G", "5G", "3G"]),
        (
            ["a", "b", "c", "d", "Isle of Man UK"],
            "category",
            ["a", "b", "c", "d", "Isle of Man UK"],
        ),
        (["ok", "645", "are you there yet"], "text", ["ok", "645", "are you there yet"]),
        (["1.234", "2.500", "3,5"], "number", [1234, 2500, 3.5]),
        (["1,234", "12,34,567", "0.5"], "number", [1234, 1234567, 0.5]),
        (["1,234", "0,125"], "number", [1.234, 0.125]),
        (["12%", "7.5%"], "number", [12, 7.5]),
    ],
)
def test_a_column_is_typed_by_all_of_its_cells(read, cells, kind, values):
    file = read(column(*cells, delimiter=";"))
    assert (file.types["x"], file.column("x")) == (kind, values)


def test_a_stray_word_among_prices_is_refused(read):
    with pytest.raises(InvalidInput, match="line 3, column 'x': 'free'"):
        read(column("$1.50", "free", "$3"))


@pytest.mark.parametrize(("usual", "odd"), [("${}", "€7.50"), ("{} kg", "7.5 lb")])
def test_one_cell_in_another_unit_is_refused(read, usual, odd):
    cells = [usual.format(n + 0.5) for n in range(20)]
    with pytest.raises(InvalidInput, match=f"line 4, column 'x': '{odd}'"):
        read(column(*cells[:2], odd, *cells[2:]))


def test_a_number_that_marks_a_gap_may_be_written_as_a_float(read):
    file = read(column(1.5, "-999.0", -999, -9990), missing=("-999",))
    assert file.column("x") == [1.5, None, None, -9990]


def test_the_charset_of_a_body_is_heeded_unless_the_query_names_another():
    data, kind = "город,label\nМосква,1\n".encode("cp1251"), 'text/csv; charset="{}"'
    for charset, query in (("windows-1251", {}), ("latin-1", {"encoding": "cp1251"})):
        batch = decode_rows(Body(data, kind.format(charset), query)).batch
        assert features_in(batch) == [{"город": "Москва"}]


def test_a_unit_beside_every_number_is_dropped_and_said_so(read):
    file = read(column("1.5 kg", "2 kg", "3.25 kg"))
    assert (file.column("x"), "'kg'" in file.notes) == ([1.5, 2, 3.25], True)


@chunked
@pytest.mark.parametrize(
    ("text", "message", "settle", "values"),
    [
        (column(1, 2, "oops", 4), "line 4, column 'x': 'oops'.*--missing oops",
         {"missing": ("oops",)}, [1, 2, None, 4]),
        (column("n.a.", 2, 3), "line 2, column 'x'.*--type x=category",
         {"settings": {"types": {"x": "category"}}}, ["n.a.", "2", "3"]),
        (column(7, "1.234", delimiter=";"), "line 3, column 'x': '1.234'.*--decimal comma",
         {"decimal": "comma"}, [7, 1234]),
        (column(7, '"1,234"'), "line 3, column 'x'.*--decimal point",
         {"decimal": "point"}, [7, 1234]),
        (column(1, "inf"), "line 3, column 'x': 'inf' is out of range.*--missing inf",
         {"missing": ("inf",)}, [1, None]),
        (column("a", '"5 inch', "c"), "line 3: a quote opens.*--no-quotes",
         {"quotes": False}, ["a", '"5 inch', "c"]),
        ("x,label\n1,1\n2,\n3,0\n", "line 3, column 'label'.*--skip-unlabelled",
         {"skip_unlabelled": True}, [1, 3]),
        ("x,y\n1,1\n", "line 1: among 'x', 'y' there is no column 'label'.*--label",
         {"label": " Y"}, [1]),
        ("x,x,label\n1,2,1\n", "line 1, column 'x'.*--ignore 2",
         {"ignore": ("2",)}, [1]),
        ("x,,label\n1,2,1\n", "line 2: '2' is in column 2.*--ignore 2",
         {"ignore": ("2",)}, [1]),
        ("x:label\n1:1\n", "no column 'label'", {"delimiter": ":"}, [1]),
        ("1,2,0\nx,y,label\n3,4,1\n", "line 2: this looks like the header.*--header 2",
         {"header": 2}, [3]),
        (b"x,label\n\x81\x40,1\n", "line 2: it is not valid cp1252.*--encoding",
         {"encoding": "cp866"}, ["Б@"]),
    ],
    ids=lambda value: value if isinstance(value, str) and "line" in value else "",
)  # fmt: skip
def test_a_doubt_names_its_place_and_the_flag_that_settles_it(read, text, message, settle, values):
    with pytest.raises(InvalidInput, match=message):
        read(text)
    assert read(text, **settle).column("x") == values


@chunked
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        ("x,label\n\n", "the file has no rows"),
        ("label\n1\n", "no column is left"),
        (column("1.5", "2,5", delimiter=";"), "line 3, column 'x'.*'1.5' on line 2"),
        (column(1, "1e200"), "line 3, column 'x'.*out of range"),
        (column(1, "9" * 400), "line 3, column 'x'.*out of range"),
        (column(*["none"] * 9, 1.5, 2, 3), "line 2, column 'x': 'none'.*--missing none"),
        (column(1, 2, "10²"), "line 4, column 'x'"),
        ("x,y,label\n1,2,1\n3,4,0\n5,6", "line 4: it has 2 cells"),
        ("x,y,label\n1,2,1\n3,4,5,0\n6,7,1\n", "line 3: it has 4 cells"),
        ('x,label\n"a\nb",1\nc,1\nd,1,1\n', "line 5"),
        (labelled(0, 1, 1, "oops"), "line 5, column 'label': the label 'oops'.*--classes open"),
        (labelled(1, 0.25), "line 3, column 'label'.*measurement"),
        (gzip.compress(column(*range(100)).encode())[:-9], "gzip file is damaged"),
        (b"PK\x03\x04...", "save it as CSV"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_bad_file_is_refused_at_its_line(read, text, message):
    with pytest.raises(InvalidInput, match=message):
        read(text)


def test_too_many_classes_are_refused_at_their_line(read):
    with pytest.raises(TooLarge, match=r"line 66.*--max-classes"):
        read(labelled(*range(100)))
    with pytest.raises(InvalidInput, match=r"line 258.*--label"):
        read(labelled(*range(300)))


def test_three_decimals_are_a_fraction_in_a_comma_separated_file(read):
    assert read(column("1.234", "5.678")).column("x") == [1.234, 5.678]


@chunked
@pytest.mark.parametrize(
    ("given", "labels"),
    [
        (["-1", "+1", "1.0"], [0, 1, 1]),
        (["N", "y"], [0, 1]),
        (["Spam", " ham", "SPAM "], ["Spam", "ham", "Spam"]),
        (["m", "f"], ["m", "f"]),
        (["0", "1", "2.0"], ["0", "1", "2"]),
        (["-1", "0", "1"], ["-1", "0", "1"]),
        (["yes", "no", "maybe"], ["yes", "no", "maybe"]),
    ],
)
def test_labels_are_binary_or_named_by_the_whole_file(read, given, labels):
    file = read(labelled(*given))
    assert file.labels == labels
    assert file.settings == ({"classes": "open"} if isinstance(labels[0], str) else {})
    assert labels_in(body(labelled(*given))) == labels


@chunked
@pytest.mark.parametrize(
    ("word", "default", "labels"),
    [
        ("1", 0, [0, 1, 0]),
        ("Y", 0, [0, 1, 0]),
        ("yes", "no", [0, 1, 0]),
        ("bad", "ok", ["ok", "bad", "ok"]),
    ],
)
def test_an_empty_label_takes_the_default(read, word, default, labels):
    text, settings = labelled("", word, "NA"), {"default_label": default}
    file = read(text, settings=settings)
    assert (file.labels, file.has_label) == (labels, [False, True, False])
    assert file.settings["default_label"] == labels[0]
    assert read(text, settings=settings, skip_unlabelled=True).labels == labels[1:2]
    with pytest.raises(InvalidInput, match=r"line 2, column 'label'.*--default-label"):
        read(text)


def test_many_columns_with_the_same_remark_give_one_note(read):
    names = [f"c{number}" for number in range(20)]
    rows = [",".join([f"0{row}"] * 20) + ",1\n" for row in range(3)]
    (note,) = read(",".join(names) + ",label\n" + "".join(rows)).notes.splitlines()
    assert "'c0'" in note
    assert "12 more" in note


def test_a_models_classes_decide_what_labels_mean(read):
    assert read(labelled("yes", "no"), schema=schema(classes="open")).labels == ["yes", "no"]
    assert read(labelled("yes"), settings={"positive": "yes"}).settings["classes"] == "open"
    with pytest.raises(InvalidInput, match=r"line 3, column 'label': the label '7'.*binary"):
        read(labelled(1, 7), schema=schema())
    with pytest.raises(InvalidInput, match=r"line 3: the label 'c' is not among"):
        read(labelled("a", "c"), schema=schema(classes=["a", "b"]))


@chunked
def test_a_models_types_and_spellings_win():
    known = schema(types={"zip_code": "category", "amount": "number"})
    batch = body("Amount,ZIP Code,label\n1.5,02134,1\n2,10001,0\n", schema=known)
    assert features_in(batch)[0] == {"amount": 1.5, "zip_code": "02134"}
    with pytest.raises(InvalidInput, match=r"line 2, column 'amount': '3O'.*\?missing=3O"):
        body("amount,label\n3O,1\n", schema=known)


def test_names_that_differ_only_in_case_stay_apart(read):
    known = schema(feature_names=["x", "X"])
    assert read("X,x,label\n1,2,1\n", schema=known).features == [{"X": 1, "x": 2}]


@chunked
def test_a_body_takes_the_flags_as_query_parameters():
    text = "id;w;zip;n;c;y\n1;2;7;1.234;NA;a\n2;;8;-999;b;b\n"
    query = [("label", "y"), ("ignore", "id"), ("weight", "w"), ("type", "zip=category")]
    query += [("decimal", "point"), ("missing", "-999"), ("not_missing", "na"), ("wait", "true")]
    assert rows_in(body(text, *query)) == [
        ({"zip": "7", "n": 1.234, "c": "NA"}, "a", 2),
        ({"zip": "8", "n": None, "c": "b"}, "b", 1),
    ]


@pytest.mark.parametrize(
    "query",
    [("delimiter", "ab"), ("decimal", "x"), ("encoding", "zlib"), ("encoding", "punycode"),
     ("header", "-1"), ("type", "x"), ("no_quotes", "maybe"), ("ignore", "y"), ("weight", "x")],
)  # fmt: skip
def test_a_bad_query_parameter_is_refused(query):
    with pytest.raises(InvalidInput, match=query[0]):
        body("x,z,label\n-1,1,1\n", query)


def test_a_compressed_body_is_not_unpacked_without_a_limit():
    with pytest.raises(InvalidInput, match="Content-Encoding"):
        decode_rows(Body(gzip.compress(b"x,label\n1,1\n"), CSV))


def test_a_file_without_a_header_has_its_label_last(read):
    with pytest.raises(InvalidInput, match="--header 0"):
        read("1,2,0\n3,4,1\n")
    with pytest.raises(InvalidInput, match="--header 0"):
        read("1,red,spam\n3,blue,ham\n", label="3")
    assert read("1,2,0\n3,4,1\n", header=0).features[1] == {"x0": 3, "x1": 4}
    file = read(
        "0 1  2\n", header=0, label="1", delimiter="space", schema=schema(feature_names=["a", "b"])
    )
    assert (file.features, file.labels) == ([{"a": 1, "b": 2}], [0])


def test_an_index_and_a_row_of_totals_are_left_out_and_said_so(read):
    file = read(",x,label\n0,1,1\n1,2,0\n2,3,1\nTotal,6,2\n")
    assert file.features == [{"x": 1}, {"x": 2}, {"x": 3}]
    assert "line 5 is a row of totals" in file.notes
    assert "index" in file.notes
    assert read(column("net", "gross", "total")).column("x")[-1] == "total"


def test_to_predict_labels_and_unknown_columns_are_left_out(read):
    known = schema(feature_names=["x"])
    file = read("X,label,outcome\n1,,a\n2,?,3\n", schema=known, labelled=False)
    assert file.features == [{"x": 1}, {"x": 2}]
    assert "'outcome'" in file.notes
    with pytest.raises(InvalidInput, match="knows none of the columns 'y'"):
        read("y\n1\n", schema=known, labelled=False)


def test_a_models_features_show_the_header_of_a_file_with_no_labels(read):
    text = "Note\nyes, do\nno, thanks\nwell, then\n"
    file = read(text, schema=schema(feature_names=["note"]), labelled=False)
    assert file.column("note") == ["yes, do", "no, thanks", "well, then"]


def test_ids_codes_and_look_alikes_are_pointed_out(read):
    rows = [
        f"{n},u{n * 7919},{n % 28 + 1}/01/2026,{n % 9 + 1}10,{n % 5},{'US' if n else 'us.'},1"
        for n in range(30)
    ]
    notes = read("\n".join(["row,user,day,shop_id,size,country,label", *rows])).notes
    for said in (
        "--ignore row",
        "--ignore user",
        "shop_id=category",
        "'us.'",
    ):
        assert said in notes
    assert "size" not in notes
    assert "day" not in notes


@pytest.mark.slow
def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK_CHARACTERS", 2**17)
    monkeypatch.setattr(source, "ENCODING_BYTES", 2**17)

    def peak(rows):
        path = tmp_path / "long.csv"
        path.write_text("a,b,c,d,label\n" + "1.5,2,3,4,1\n" * rows)
        tracemalloc.start()
        try:
            with read_file(path) as file:
                assert sum(map(len, file.batches())) == rows
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(1_500_000) < 1.2 * peak(150_000)


@pytest.mark.parametrize("first", [20260504, 46146.25])
def test_dates_in_digits_get_a_note_that_names_the_flag(read, first):
    text = "day,label\n" + "".join(f"{first + later},1\n" for later in range(3))
    assert "--type day=time" in read(text).notes
    assert read(text, types={"day": "time"}).column("day")[0].startswith("2026-05-04")
