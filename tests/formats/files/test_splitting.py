"""Records are split as the standard library splits them, and keep their lines."""

import csv
import io
import random

import pytest

from dogvane.formats.files.delimited import Delimited
from dogvane.formats.files.options import FileOptions
from dogvane.formats.files.source import Source

CELLS = ["a", "", "b c", '5"', '"q"', ' "s{}t"', '"x""y"', '"two\n\nlines\n"', '"u" v', '", ""w"""']


def rows_of(text, delimiter):
    options = FileOptions(delimiter=delimiter, header=1)
    table = Delimited(Source(io.BytesIO(text.encode()), options), options, [])
    chunks = list(table.chunks(frozenset()))
    return [(line, c.row(row)) for c in chunks for row, line in enumerate(c.lines.tolist())]


@pytest.mark.usefixtures("any_chunks")
@pytest.mark.parametrize("delimiter", [",", "\t", "|"])
def test_any_records_give_the_standard_librarys_cells_and_lines(delimiter):
    rng = random.Random(delimiter)
    lines = [delimiter.join(["x", "y", "z", ""])]
    for _ in range(120):
        cells = [cell.format(delimiter) for cell in rng.choices(CELLS, k=3)]
        row = delimiter.join(cells + [""] * rng.randrange(4))
        lines.append(row if rng.random() < 0.8 else rng.choice(["", "  ", delimiter, '""']))
    text = "\n".join(lines)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    expected, line = [], 1
    for record in reader:
        if "".join(record).strip():
            expected.append((line, [cell.strip() for cell in [*record, ""][:4]]))
        line = reader.line_num + 1
    assert rows_of(text, delimiter) == expected[1:]


def test_a_row_of_missing_words_is_a_row():
    assert rows_of("x,y\nNA,NA\n,\n1,2\n", ",") == [(2, ["NA", "NA"]), (4, ["1", "2"])]


def test_runs_of_spaces_are_one_delimiter_outside_quotes():
    assert rows_of('x y\n  1   "a  b" \n', " ") == [(2, ["1", "a  b"])]
