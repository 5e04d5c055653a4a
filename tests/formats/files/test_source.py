"""Bytes become text wherever in the file the encoding shows."""

import pytest

from dogvane.errors import InvalidInput


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("rows_above", [0, 16_381, 100_000])
@pytest.mark.parametrize("cell", ["é", "aé"])
def test_the_first_accent_may_come_late(read, encoding, rows_above, cell):
    text = "x,label\n" + "a,1\n" * rows_above + f"{cell},1\n€,0"
    assert read(text.encode(encoding)).column("x")[-2:] == [cell, "€"]


@pytest.mark.parametrize("name", ["BMI", "MZ"])
def test_a_header_may_begin_as_a_binary_file_does(read, name):
    text = f"{name},label\né,1\n"
    assert read(text).column(name) == ["é"]
    with pytest.raises(InvalidInput, match=r"line 2: it is not valid utf-8.*--encoding"):
        read(text.encode("cp1252"))
    assert read(text.encode("cp1252"), encoding="cp1252").column(name) == ["é"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-8-sig"])
@pytest.mark.parametrize("name", ["x", "上名前"])
def test_unicode_is_read_in_each_of_its_encodings(read, encoding, name):
    text = f"{name},label\n東京,1\nZürich,0\n"
    assert read(text.encode(encoding)).column(name) == ["東京", "Zürich"]


def test_a_byte_of_another_encoding_is_refused_at_its_line(read):
    with pytest.raises(InvalidInput, match=r"line 3: it is not valid utf-8.*--encoding"):
        read("x,label\né,1\n".encode() + b"\xe9,1\n", encoding="utf-8")


@pytest.mark.parametrize(("encoding", "given"), [("utf-8", None), ("cp1252", "cp1252")])
def test_cells_padded_with_zeros_are_not_utf_16(read, encoding, given):
    cells = ["Oslo", "Köln", "Wellington"] * 3
    text = "x,label\n" + "".join(cell.ljust(12, "\0") + ",1\n" for cell in cells)
    assert read(text.encode(encoding), encoding=given).column("x") == cells


def test_utf_16_with_its_mark_needs_no_ascii(read):
    name = "名" * 120
    assert read(f"{name},label\n東京,1\n".encode("utf-16")).column(name) == ["東京"]
