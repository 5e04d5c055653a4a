"""Tables that look like something else give the clean result, or a message with the cause."""

import io
import zipfile

import pytest

from dogvane.errors import InvalidInput, TooLarge
from dogvane.model.model import Model
from dogvane.model.settings_checks import parse_settings
from dogvane.samples.limits import Limits
from tests.formats.files.test_tables import column, schema

chunked = pytest.mark.usefixtures("any_chunks")


@chunked
@pytest.mark.parametrize("delimiter", [",", ";"])
@pytest.mark.parametrize(
    "cells",
    [
        ["172.116.200.104", "172.116.201.250"],
        ["10.0.0.1", "172.116.201.250", "172.116.201.251", "172.116.201.252"],
        ["1.2", "1.10", "2.0.1", "3", "2.0.2"],
        ["90210", "10001", "60601", "01002"],
        ["5521", "5522", "K 77", "5523", "5524", "C/A 9120", "5525"],
        ["85123A", "71053", "22752", "21730", "84406B"],
        ["60601", "10001", "94110-1234"],
        ["60601", "10001", "30301", "EC1A 1BB"],
        ["428", "250.01", "427", "V57", "414.01", "E909"],
        ["3", "12", "12a", "140", "7b"],
        ["9007199254740993", "9007199254740992", "12"],
        ["-7340032118805504001", "7340032118805504001"],
        ["89014103211118510720", "89014103211118510721"],
        ["+64211234567", "+4915112345678"],
        [*map(str, range(536_000, 536_200)), "C536200"],
    ],
    ids=lambda cells: cells[-1],
)
@pytest.mark.slow
def test_codes_are_categories_as_they_are_spelled(read, cells, delimiter):
    file = read(column(*cells, delimiter=delimiter))
    assert (file.types["x"], file.column("x")) == ("category", cells)


@chunked
@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["007.50", "012.25"], [7.5, 12.25]),
        (["5", "250000000000000000000"], [5, 2.5e20]),
        (["0", "10", "0"], [0, 10, 0]),
        (["+5", "+12"], [5, 12]),
        ([*map(str, range(200)), "07"], [*range(200), 7]),
        (["1.234.567", "2.345.678"], [1234567, 2345678]),
        (["1.234.567", "12.500", "980"], [1234567, 12500, 980]),
    ],
)
def test_quantities_that_resemble_codes_stay_numbers(read, cells, values):
    assert read(column(*cells, delimiter=";")).column("x") == values


def test_a_code_is_said_to_be_one_and_a_type_overrides_it(read):
    assert "--type x=number" in read(column("010", "250")).notes
    assert read(column("010", "250"), settings={"types": {"x": "number"}}).column("x") == [10, 250]


@pytest.mark.parametrize(
    "slips",
    [
        ["3O"],
        ["1O5", "2O7"],
        ["5k", "12K"],
        ["1.2.3"],
        ["#DIV/0!"] * 3,
        ["Err:502"] * 3,
        ["about 12", "Under 18"],
        ["USD 12", "EUR9"],
        ["10-15", "1/2"],
    ],
    ids=lambda slips: slips[0],
)
def test_slips_among_numbers_are_still_refused(read, slips):
    with pytest.raises(InvalidInput, match=f"line 22, column 'x': '{slips[0]}'"):
        read(column(*range(20), *slips))


def test_one_columns_dots_or_commas_do_not_multiply_another(read):
    assert read("a,b,label\n1.234.567,2.500,1\n12,1.125,0\n").column("b") == [2.5, 1.125]
    for text in ("a;b;label\n1.234.567;2.500;1\n", 'a,b,label\n"1,5",2.500,1\n'):
        with pytest.raises(InvalidInput, match=r"column 'b': '2\.500'.*--decimal"):
            read(text)


CLEAN = [{"w": 0.5, "h": 3}, {"w": 1.5, "h": 4}, {"w": 2.5, "h": 5}]
ROWS = "0.5,3,0\n1.5,4,1\n2.5,5,0\n"


def named(names, delimiter=","):
    rows = (f"{name},{row}\n" for name, row in zip(names, ROWS.split(), strict=True))
    return ('"w","h","label"\n' + "".join(rows)).replace(",", delimiter)


@chunked
@pytest.mark.parametrize(
    ("text", "note"),
    [
        (named(['"7"', '"2"', '"9"']), "index"),
        (named([1, 2, 3]), "index"),
        (named(['"Fiat 128"', '"Volvo"', '"Kia"'], " "), "index"),
        (named(["a", "b", "c"], "\t"), "index"),
        (named(["Fiat", "Volvo", "Kia"]), "index"),
        ("w,h,label\n1000 t,1,\n" + ROWS, "line 2 is a row of units"),
        ("w,h,label\nWidth,Height,Sold\nm,cm,\n" + ROWS, "line 3 is a row of units"),
        ("w,h,label\nm/s,m2,\n" + ROWS, "line 2 is a row of units"),
        ("w,h,label\n[°C],1/min,class\n" + ROWS, "line 2 is a row of units"),
        ("w,h,label\nkg,,-\n" + ROWS, "line 2 is a row of units"),
        ("  w   h label\n" + ROWS.replace(",", "  "), ""),
    ],
    ids=range(11),
)
def test_row_names_units_and_spaces_give_the_clean_rows(read, text, note):
    file = read(text)
    assert (file.features, file.labels) == (CLEAN, [0, 1, 0])
    assert note in file.notes


@pytest.mark.parametrize("cells", [("12,50", "7,25"), ("1,250.5", "7,100.25"), ("Li, A", "Wu, B")])
def test_a_stray_comma_in_every_row_is_not_taken_for_row_names(read, cells):
    with pytest.raises(InvalidInput, match=r"line 2: it has 3 cells.*row names"):
        read(column(*cells))


def test_a_first_row_of_words_is_not_taken_for_the_header(read):
    text = "red,s,keep\nblue,m,drop\nred,s,keep\ngreen,s,drop\n"
    with pytest.raises(InvalidInput, match=r"line 1: 'red'.*--header 0"):
        read(text, label="3")
    assert len(read(text, label="3", header=0).labels) == 4
    assert len(read("colour,size,verdict\n" + text, label="3").labels) == 4
    with pytest.raises(InvalidInput, match=r"line 1: 'keep'.*--header 0"):
        read(text + "blue,s,keep\n", label="keep")
    with pytest.raises(InvalidInput, match="--header 0"):
        read("low,keep\nhigh,drop\n" * 3, label="2")
    assert read(text, header=0, ignore=("x0",)).column("x0") == ["s", "m", "s", "s"]


def test_a_column_may_be_named_after_one_of_its_values(read):
    assert read("text,spam\nhello,ham\nwin,spam\n", label="spam").labels == ["ham", "spam"]
    assert read("a,n,y\nb,1,0\na,2,1\n", label="3").column("a") == ["b", "a"]


@chunked
@pytest.mark.parametrize(
    ("cell", "features"),
    [
        ("[0.5, -2e-1]", {"x.0": 0.5, "x.1": -0.2}),
        ("[ 0.5 -2.\n nan]", {"x.0": 0.5, "x.1": -2}),
        ("[np.float64(0.5), np.float64(2.0)]", {"x.0": 0.5, "x.1": 2}),
        ("(0.5, 2)", {"x.0": 0.5, "x.1": 2}),
        ("array([0.5, 2. ], dtype=float32)", {"x.0": 0.5, "x.1": 2}),
        ("{0.5,2}", {"x.0": 0.5, "x.1": 2}),
        ("{'a': {'b': True}, 'c': None}", {"x.a.b": 1, "x.c": None}),
        ('{"a": "411111"}', {"x.a": "411111"}),
    ],
)
def test_a_cell_may_hold_a_list_or_an_object(read, cell, features):
    quoted = '"' + cell.replace('"', '""') + '"'
    file = read(f"x,n,label\n,1,0\n{quoted},2,1\n")
    assert file.features == [{"n": 1}, features | {"n": 2}]


@pytest.mark.parametrize("cell", ['"[""b"", ""a""]"', "\"['b', 'a']\"", "['b' 'a']"])
def test_a_list_of_strings_is_a_set_for_a_new_model_and_a_known_one(read, cell):
    known = schema()
    for _ in range(2):
        (batch,) = read(column(cell, "[]"), schema=known).batches
        assert list(batch.features.strings) == ["a", "b"]
        if growth := known.check(batch):
            known.extend(growth)


def test_a_model_that_learned_vectors_as_a_category_keeps_that_type(read):
    known = schema()
    known.extend(known.check(read(column("red", "red")).batches[0]))
    assert read(column("[1 2]"), schema=known).column("x") == ["[1 2]"]


@pytest.mark.parametrize("cell", ["0.5 1 2.5 3", "0.5;1;2", "[0.5 1 ... 2 3]"])
def test_a_list_that_cannot_be_read_as_one_is_pointed_out(read, cell):
    assert "'x' holds lists of numbers" in read(column(cell, cell, cell)).notes


def test_brackets_that_are_text_stay_text(read):
    assert read(column("[deleted]", "[1]", "ok")).column("x") == ["[deleted]", "[1]", "ok"]
    assert read(column("[1]"), settings={"types": {"x": "category"}}).column("x") == ["[1]"]
    with pytest.raises(InvalidInput, match=r"line 4, column 'x': '\[3 4' is not a list"):
        read(column("[1 2]", "[2 3]", "[3 4"))
    with pytest.raises(TooLarge, match=r"line 3, .*4,096"):
        read(column("[1]", f"[{'1 ' * 5000}]"))


def test_iso_times_are_a_time_and_a_declared_one_takes_seconds(read):
    assert read(column("2026-03-02 22:15:00", "2026-03-03", "never")).types == {"x": "time"}
    file = read(column(1772489700), settings={"types": {"x": "time"}})
    assert (file.types, file.column("x")) == ({"x": "time"}, ["2026-03-02T22:15:00"])


@pytest.mark.parametrize(
    "cell",
    [
        "2026-03-02 9:05",
        "2026/3/2 09:05",
        "02.03.2026 09:05",
        "2-Mar-2026 9:05",
        "March 2, 2026, 9:05 AM",
    ],
)
def test_a_column_of_times_may_be_written_as_a_spreadsheet_does(read, cell):
    assert read(column(f'"{cell}"')).column("x") == ["2026-03-02T09:05"]
    file = read(column(f'"{cell}"'), settings={"types": {"x": "time"}})
    assert file.column("x") == ["2026-03-02T09:05"]


@chunked
def test_hours_without_their_zero_are_hours_among_other_times(read):
    file = read(column("2026-03-02 9:05", "2026-03-02 10:05", "2026-03-02 23:05"))
    assert (file.types, file.column("x")[0]) == ({"x": "time"}, "2026-03-02T09:05")


def test_dates_that_a_spreadsheet_has_respelled_are_pointed_out(read):
    known = schema()
    known.extend(known.check(read(column("2026-03-02", "2026-03-03")).batches[0]))
    assert "'46083' is learned as a category" in read(column(46083), schema=known).notes
    with pytest.raises(InvalidInput, match="--dates day-first"):
        read(column("02/03/2026"), schema=known)


def test_a_whole_number_with_a_point_is_the_same_category(read):
    model = Model(parse_settings({"types": {"x": "category"}}, Limits()))
    for text in (column(420, 77), column("420.0", "", "77.0")):
        model.learn(*read(text, schema=model.schema).batches)
    assert model.report().feature_names == ["x=420", "x=77"]


def test_ignore_takes_lists_and_parents_and_becomes_the_setting(read):
    text = "Order ID,card.a,card.b,n,label\n1,2,3,4,1\n"
    file = read(text, ignore=("order_id,card",))
    assert (file.features, file.settings) == ([{"n": 4}], {"ignore": ["Order ID", "card"]})
    assert read(text, schema=schema(**file.settings)).features == [{"n": 4}]


def zipped(name):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr(name, "x,label\n1,1\n")
    return data.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("+1 3:0.5 10:1 # first\n-1\n-1 qid:2 1:2e-3\n", "LIBSVM.*JSON"),
        ("1 2.0 'tag|item price:3 red\n-1 |item price:4\n", "Vowpal Wabbit.*JSON"),
        ("1 | cheap pills\n-1 | lunch today\n", "Vowpal Wabbit"),
        ("% Weather\n\n@RELATION w\n@ATTRIBUTE a REAL\n@DATA\n1\n", "ARFF.*CSV"),
        (zipped("[Content_Types].xml"), r"Excel workbook \(xlsx\).*CSV"),
        (zipped("rows.csv"), "zip archive.*unzip"),
        ("__label__spam cheap pills\n__label__ham lunch today\n", "fastText.*CSV"),
        ("<!DOCTYPE html>\n<p>Not found</p>\n", "web page"),
    ],
    ids=range(8),
)
def test_a_format_that_is_not_read_is_named_with_the_way_out(read, content, message):
    with pytest.raises(InvalidInput, match=message):
        read(content)
