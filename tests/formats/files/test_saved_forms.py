"""However a table is saved, it gives the clean file's rows."""

import bz2
import csv
import gzip
import io
import json
import lzma
import unicodedata

import pytest

from dogvane.formats.bodies.decoder import CSV, Body, decode_rows
from tests.support.rows import rows_in

pytestmark = pytest.mark.usefixtures("any_chunks")

HEADER = ["amount", "count", "city", "note", "member", "label"]
ROWS = [
    [1234.5, 12000, "Zürich", 'a "gift", for my mum', 1, 1],
    [-0.25, 7, "São Paulo", "win; a free\nprize right now", 0, 0],
    [None, 3, None, "ok", 1, 0],
    [1e6, 1500, "Zürich", "see you at the café", 0, 1],
]
FEATURES = [dict(zip(HEADER[:-1], row, strict=False)) for row in ROWS]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
LABELS = [row[-1] for row in ROWS]
TYPES = ["number", "number", "category", "text", "number"]


def table(delimiter=",", number=str, missing="", truth=("0", "1"), header=HEADER, **dialect):
    def cell(value):
        return missing if value is None else value if isinstance(value, str) else number(value)

    text = io.StringIO()
    rows = [[*map(cell, row[:4]), truth[row[4]], truth[row[5]]] for row in ROWS]
    csv.writer(text, delimiter=delimiter, lineterminator="\n", **dialect).writerows([header, *rows])
    return text.getvalue()


def grouped(group, mark):
    return lambda number: f"{number:,}".translate({ord(","): group, ord("."): mark})


CLEAN = table()
TOP, _, BODY = CLEAN.partition("\n")
TABLES = {
    "clean": CLEAN,
    "semicolons": table(";"),
    "tabs": table("\t"),
    "pipes": table("|"),
    "all quoted": table(quoting=csv.QUOTE_ALL),
    "space after comma": table("|", quoting=csv.QUOTE_ALL).replace("|", ", "),
    "space before comma": CLEAN.replace("5,", "5 ,").replace('mum",', 'mum" ,'),
    "decimal commas": table(";", grouped("", ",")),
    "quoted decimal commas": table(",", grouped("", ",")),
    "thousands commas": table(",", grouped(",", ".")),
    "thousands points": table(";", grouped(".", ",")),
    "thousands spaces": table(";", grouped("\u202f", ",")),
    "thousands apostrophes": table(";", grouped("’", ".")),
    "exponents": table(number="{:E}".format),
    "minus sign": CLEAN.replace("-", "−"),
    "accountant's minus": CLEAN.replace("-0.25", "(0.25)"),
    "trailing minus": CLEAN.replace("-0.25", "0.25-"),
    "full-width digits": CLEAN.replace("1500", "１５００"),
    "currency": CLEAN.replace("1234.5", "$1234.5").replace("-0", "-$0").replace("10000", "$10000"),
    **{f"missing as {word}": table(missing=word) for word in ("NA", " n/a ", "?", "NULL", "nan")},
    "yes and no": table(truth=("No", "YES")),
    "TRUE and FALSE": table(truth=("FALSE", "TRUE")),
    "labels as floats": table(truth=("0.0", "1.0")),
    "padded header": table(header=[f" {name} " for name in HEADER[:-1]] + [" LABEL "]),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": table("\t").encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "separate accents": unicodedata.normalize("NFD", CLEAN),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN[:-1],
    "title": "Payments, by day\n\n" + CLEAN,
    "padded title": "Payments;;;;;\n;;;;;\nExported;2026;;;;\n" + table(";"),
    "group names": "money,,place,,,\n" + CLEAN,
    "sep line": "sep=;\n" + table(";"),
    "commented header": "# " + CLEAN,
    "pasted with its fence": f"```csv\n{CLEAN}```\n",
    "empty rows": f'{TOP}\n\n,,,,,\n  \n{BODY}"","","","","",""\n,,,,,\n\n',
    "trailing delimiter": CLEAN.replace("label\n", "label,\n").replace(",1\n", ",1,\n"),
    "header again": CLEAN.replace("\n,3", f"\n\ufeff{TOP}\n,3"),
}
FILES = {
    **TABLES,
    "gzip": gzip.compress(table(";").encode("cp1252")),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "JSON": json.dumps(RECORDS, indent=2),
    "JSON in UTF-16": json.dumps(RECORDS, ensure_ascii=False).encode("utf-16"),
    "JSON Lines": "\n\n".join(map(json.dumps, RECORDS)),
    "JSON with NaN": json.dumps(RECORDS).replace("null", "NaN"),
    "JSON with a comment and a last comma": "// rows\n" + json.dumps(RECORDS)[:-1] + ",]",
}


@pytest.mark.parametrize("form", FILES)
def test_a_file_gives_the_clean_rows(read, form):
    file = read(FILES[form])
    assert (file.features, file.labels, file.settings) == (FEATURES, LABELS, {})
    assert list(file.types.items()) == list(zip(HEADER, TYPES, strict=False))


@pytest.mark.parametrize("form", TABLES)
def test_a_body_gives_the_clean_rows(form):
    body = TABLES[form].encode() if isinstance(TABLES[form], str) else TABLES[form]
    batch = decode_rows(Body(body, CSV)).batch
    assert rows_in(batch) == list(zip(FEATURES, LABELS, [1] * 4, strict=True))
    assert list(batch.features.types) == TYPES


def test_each_row_knows_the_line_on_which_it_starts(read):
    assert read(TABLES["title"]).lines == [4, 5, 7, 8]
    assert read(FILES["JSON"]).lines == [2, 10, 18, 26]
