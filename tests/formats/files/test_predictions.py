import csv
import itertools

from dogvane.formats.files.predictions import csv_lines


def test_no_cell_is_a_formula_however_a_spreadsheet_splits_the_line():
    texts = ["".join(parts) for parts in itertools.product('a;,"=+-@ \t\n', repeat=3)]
    written = csv_lines([text + "A1", text + "A1"] for text in texts).splitlines()
    assert len(written) == len(texts)
    for delimiter in ",;\t":
        cells = (cell for line in written for cell in next(csv.reader([line], delimiter=delimiter)))
        assert [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))] == []


def test_other_text_and_numbers_are_kept():
    assert csv_lines([["a;b", "-5", -0.5, None, "a;=1+1"]]) == '"a;b",-5,-0.5,,"a;\'=1+1"\n'
