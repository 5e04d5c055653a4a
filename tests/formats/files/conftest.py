import numpy as np
import pytest

from dogvane.formats.files import delimited
from dogvane.formats.files.reader import FileOptions, read_file
from tests.support.rows import features_in, labels_in, weights_in


class Read:
    """All that a file gave."""

    def __init__(self, file, labelled):
        batches = list(file.batches())
        self.features = [row for batch in batches for row in features_in(batch)]
        self.weights = [weight for batch in batches for weight in weights_in(batch)]
        self.labels = [v for batch in batches for v in labels_in(batch)] if labelled else None
        self.lines = [line for part in file.parts() for line in part.lines.tolist()]
        self.batches = batches
        self.parts = list(file.parts())
        self.types, self.settings = file.types, file.settings
        self.summary, self.notes = "\n".join(file.summary), "\n".join(file.notes)

    def each(self, key):
        """The rows' `ids`, `times` or `label_times`, with None for NaN."""
        return [v if v == v else None for part in self.parts for v in getattr(part, key)]

    @property
    def has_label(self):
        masks = (
            np.ones(len(p.lines), bool) if p.has_label is None else p.has_label for p in self.parts
        )
        return np.concatenate(list(masks)).tolist()

    def column(self, name):
        return [row[name] for row in self.features]


@pytest.fixture
def read(tmp_path):
    def read(content, *, settings=None, schema=None, labelled=True, **options):
        path = tmp_path / "samples"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        given = FileOptions(**options)
        with read_file(path, given, settings=settings, schema=schema, labelled=labelled) as file:
            return Read(file, labelled)

    return read


@pytest.fixture(params=[2**20, 1, 30], ids=["one chunk", "a line a chunk", "small chunks"])
def any_chunks(request, monkeypatch):
    """No result may depend on where a file is cut into chunks."""
    monkeypatch.setattr(delimited, "CHUNK_CHARACTERS", request.param)
