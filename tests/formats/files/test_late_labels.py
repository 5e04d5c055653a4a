import pytest

from dogvane.errors import InvalidInput
from dogvane.formats.files.late_labels import read_labels
from dogvane.formats.files.options import FileOptions
from tests.formats.files.test_tables import schema


@pytest.fixture
def labels(tmp_path):
    def labels(text, known=None, **options):
        (tmp_path / "labels").write_text(text)
        return read_labels(tmp_path / "labels", FileOptions(**options), known or schema())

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
