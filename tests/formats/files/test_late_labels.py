import pytest

from dogvane.errors import InvalidInput
from dogvane.formats.files.late_labels import read_labels
from dogvane.formats.files.options import FileOptions
from tests.formats.files.test_tables import schema


@pytest.fixture
def labels(tmp_path):
    def labels(text, known=None, verdict=(), **options):
        (tmp_path / "labels").write_text(text)
        return read_labels(
            tmp_path / "labels", FileOptions(**options), known or schema(), **dict(verdict)
        )

    return labels


def test_ids_stay_text_and_labels_mean_what_the_model_takes(labels):
    assert labels("ID;note;label\n007;x;yes\n") == [{"id": "007", "label": 1}]
    assert labels("a7,1\n", header=0) == [{"id": "a7", "label": 1}]
    text = '{"order": 7, "label": "Fraud", "w": 2.5, "more": {}}\n{"order": 8}'
    given = {"id": "order", "weight": "w", "skip_unlabelled": True}
    assert labels(text, schema(classes=["good", "fraud"]), **given) == [
        {"id": "7", "label": "Fraud", "weight": 2.5}
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("order,label\n1,a\n", "no column 'id'.*--id"),
        ("id,label\n1,a\n,b\n", "line 3, column 'id': the id is empty"),
        ("id,label\n1,a\n2,c\n", "line 3: the label 'c' is not among"),
    ],
)
def test_a_fault_names_its_line(labels, text, message):
    with pytest.raises(InvalidInput, match=message):
        labels(text, schema(classes=["a", "b"]))


@pytest.mark.parametrize(
    "text",
    [
        "id,label\n1,1\n2,\n",
        "id,label\n1,1\n2,NaN\n",
        '\n{"id":1,"label":1}\n{"id":2,"label":null}',
    ],
)
def test_a_gap_is_neither_a_withdrawal_nor_the_default(labels, text):
    known = schema(default_label=0)
    with pytest.raises(InvalidInput, match=r"line 3, column 'label': the label is missing"):
        labels(text, known)
    assert labels(text, known, skip_unlabelled=True) == [{"id": "1", "label": 1}]


def test_a_file_of_ids_may_be_withdrawn_or_voided(labels):
    assert labels("id\n07\n", verdict={"withdraw": True}) == [{"id": "07", "label": None}]
    assert labels("id,label\n7,1\n", verdict={"void": True}) == [{"id": "7", "void": True}]


def test_a_column_may_void_some_of_the_rows(labels):
    assert labels("id,label,Void\na,1,\nb,,TRUE\nc,0,no\n") == [
        {"id": "a", "label": 1},
        {"id": "b", "void": True},
        {"id": "c", "label": 0},
    ]
    assert labels("id,label,void\nb,,1\n") == [{"id": "b", "void": True}]
