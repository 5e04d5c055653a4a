"""The service's engine in your own process, with no server."""

import os
import threading
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain
from operator import eq
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from dogvane.errors import Conflict, InvalidInput, InvalidSample, InvalidSettings
from dogvane.features.date_columns import with_iso_dates
from dogvane.features.schema import Schema, settings_for
from dogvane.formats.bodies.blocks import cells_of_columns
from dogvane.formats.saved.batches import pack_batch, unpack_batch
from dogvane.formats.saved.models import export_model, import_model, pack_model, unpack_model
from dogvane.history.derived import with_derived
from dogvane.history.enrichment import Enrichment, derived_of
from dogvane.history.memory import MemoryHistory
from dogvane.history.reports import annotate
from dogvane.history.saved import RECORDS_PER_PART, history_in, with_history
from dogvane.model.model import Model
from dogvane.model.settings_checks import parse_patch, parse_settings
from dogvane.model.shapes import Prediction
from dogvane.samples.batch import Batch
from dogvane.samples.limits import MOST_CLASSES, Limits
from dogvane.samples.nested import SCALARS, flattened
from dogvane.samples.sample import Sample, batch_of, batch_of_arrays
from dogvane.samples.values import text_fault
from dogvane_client import InvalidInput as ClientInvalidInput
from dogvane_client import InvalidSample as ClientInvalidSample
from dogvane_client import columns, tables
from dogvane_client.files import replacing

_LARGEST = Limits(max_features=2**28, max_classes=MOST_CLASSES, max_bytes=2**40)


class Classifier:
    """A classifier that learns from a stream. Any thread may call any method.

    Args:
        **settings: A model's settings, such as `rule`, `classes` or `types`, and the limits
            `max_features`, `max_classes` and `max_bytes`. With `entities`, and perhaps `time`,
            each sample that is learned adds to its entities' history.

    Raises:
        InvalidSettings: A setting is unknown, or its value is not allowed.

    >>> model = Classifier()
    >>> for _ in range(20):
    ...     model.learn({"amount": 900.0, "country": "XX"}, "fraud")
    ...     model.learn({"amount": 12.5, "country": "NZ"}, "ok")
    >>> model.predict({"amount": 850.0, "country": "XX"}).label
    'fraud'
    """

    def __init__(self, **settings: Any) -> None:
        limits = {key: settings.pop(key) for key in Limits.__struct_fields__ if key in settings}
        for key, value in limits.items():
            if type(value) is not int or not 0 < value <= getattr(_LARGEST, key):
                raise InvalidSettings(f"'{key}' must be from 1 to {getattr(_LARGEST, key)}")
        self._model = _model_of(_plain(settings), Limits(**limits))
        self._histories = MemoryHistory()
        self._lock = threading.Lock()
        self._kept: list[Batch] = []
        """The samples that came while the model was paused."""
        self._kept_schema: Schema | None = None

    def learn(self, features: Any, labels: Any, weights: Any = None) -> None:
        """Predict each sample, score that prediction, and then learn the sample.

        Args:
            features: One sample (a dict, which may be nested, a list or a 1-D array) or many (an
                iterable of those, a 2-D array, a sparse matrix or a data frame). None and NaN
                are missing values.
            labels: A label for each sample: 0 or 1, a boolean, or the name of a class.
            weights: How much each sample counts. The default is 1, and 0 teaches nothing.

        Raises:
            InvalidInput: The input cannot be used, and none of it was learned. If one sample is
                the cause, this is an `InvalidSample` with its `row` and `feature`.
            TooLarge: A sample would take the model past one of its limits.

        >>> Classifier().learn([{"amount": 900}, {"amount": 12}], [1, 0], weights=[5, 1])
        """
        rows, single = _rows_of(features)
        if single:
            labels, weights = [labels], None if weights is None else [weights]
        batch = self._read(rows, _listed(labels, "labels"), _listed(weights, "weights"))
        if batch is None:
            return
        with self._lock:
            model = self._model
            # As on the server, the first label says whether the classes have names.
            if model.settings.classes is None and (implied := self._implied_by(batch)):
                model = _model_of(model.settings.shown() | implied, model.limits)
                model.version = self._model.version
            if model.settings.paused:
                self._keep(model, batch)
            else:
                self._learn(model, batch)
            self._model = model

    def predict(self, features: Any, *, explain: bool = False) -> Any:
        """Predict, without changing the model.

        Args:
            features: One sample or many, as for `learn`.
            explain: Whether to add each feature's share of the score, as `contributions`.

        Returns:
            A `Prediction` with `label`, `score` and `probability`, or a list for many samples.

        Raises:
            InvalidInput: A sample cannot be read, or does not suit the model's features.

        >>> model = Classifier()
        >>> model.learn([[1.0], [-1.0]] * 10, [1, 0] * 10)
        >>> [made.label for made in model.predict([[2.0], [-2.0]])]
        [1, 0]
        """
        rows, single = _rows_of(features)
        batch = self._read(rows, None, None)
        made: list[Prediction] = []
        if batch is not None:
            with self._lock:
                model = self._model
                found = self._histories.look_up(batch, model.schema, time.time(), False, explain)
                made = model.predict(with_derived(batch, derived_of(found)), explain)
            if explain:
                annotate(made, found, model.settings)
        return made[0] if single else made

    def state(self) -> dict[str, Any]:
        """Return the weights, angle, errors and metrics, as the service gives them.

        >>> Classifier().state()["samples"]
        0
        """
        with self._lock:
            return dict(msgspec.to_builtins(self._model.report()))

    def weights(self) -> dict[str, Any]:
        """Return every weight by name, and under `curves` the curve of each numeric feature.

        >>> "curves" in Classifier().weights()
        True
        """
        with self._lock:
            return dict(msgspec.to_builtins(self._model.weights()))

    def history(self) -> dict[str, Any]:
        """Return a thinned record of the angle and the errors, and the newest drift alarms."""
        with self._lock:
            return dict(msgspec.to_builtins(self._model.history()))

    def patch(self, **changes: Any) -> None:
        """Change the settings given as keywords. A paused model keeps new samples in memory.

        Raises:
            InvalidSettings: A setting is unknown, has a bad value, or cannot be changed.
            Conflict: Samples wait in a paused model, and the change might not suit them.

        >>> Classifier().patch(threshold=0.9)
        """
        with self._lock:
            patch = parse_patch(_plain(changes))
            if self._kept and changes.keys() & {"types", "ignore", "remove_classes", "time"}:
                raise Conflict(
                    "this change might not suit the samples that the pause has kept; resume first"
                )
            self._model.patch(patch)
            self._histories.keep_only(self._model.settings.entities or [])
            while self._kept and not self._model.settings.paused:
                self._learn(self._model, self._kept.pop(0))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to `path`, for `load` or `dogvane import`. A file is replaced whole.

        Raises:
            Conflict: The model is paused, and samples wait in it.
            OSError: The file cannot be written.
        """
        with self._lock:
            if self._kept:
                raise Conflict("the samples that the pause has kept cannot be saved; resume first")
            data = with_history(export_model(self._model), self._histories.parts(RECORDS_PER_PART))
        with replacing(path) as written:
            written.write(data)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Return the model that `save` or `dogvane export` wrote to `path`. This runs no code.

        Raises:
            UnreadableModel: The file is damaged, or comes from a newer release.
            OSError: The file cannot be read.

        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     Classifier(rule="standard").save(f"{folder}/model.json")
        ...     Classifier.load(f"{folder}/model.json")
        <Classifier rule='standard' samples=0>
        """
        loaded, document = cls(), Path(path).read_bytes()
        loaded._model = import_model(document, _LARGEST)
        for part in history_in(document):
            loaded._histories.add(part)
        return loaded

    def __getstate__(self) -> tuple[bytes, list[bytes], bytes]:
        """Leave the lock out of a pickle or a copy."""
        with self._lock:
            history = with_history(b'{"kind":"history"}', self._histories.parts(RECORDS_PER_PART))
            return pack_model(self._model), list(map(pack_batch, self._kept)), history

    def __setstate__(self, state: bytes | tuple[bytes, list[bytes], *tuple[bytes, ...]]) -> None:
        model, kept = (state, []) if isinstance(state, bytes) else state[:2]
        self._histories = MemoryHistory()
        for part in history_in(state[2]) if isinstance(state, tuple) and len(state) > 2 else ():
            self._histories.add(part)
        self._model, self._lock = unpack_model(model), threading.Lock()
        self._kept, self._kept_schema = [], None
        for packed in kept:
            self._keep(self._model, unpack_batch(packed))

    def __repr__(self) -> str:
        return f"<Classifier rule={self._model.settings.rule!r} samples={self._model.samples}>"

    def _read(self, rows: Any, labels: Any, weights: Any) -> Batch | None:
        schema = self._model.schema
        if tables.stays_sparse(rows) and schema.width == rows.shape[1]:
            rows = rows.toarray()  # The model has learned such rows as lists.
        batch = _batch_of(rows, labels, weights)
        return batch and with_iso_dates(batch, schema)

    def _learn(self, model: Model, batch: Batch) -> None:
        """History gets the samples only once the model has taken them."""
        if model.settings.entities:
            model.schema.check(batch)  # History needs labels that are sound.
        found = self._histories.look_up(batch, model.schema, time.time(), True)
        model.learn(with_derived(batch, derived_of(found)))
        if isinstance(found, Enrichment):
            self._histories.add(found.addition())

    def _implied_by(self, batch: Batch) -> dict[str, Any]:
        return {} if self._model.samples or self._kept else settings_for(batch)

    def _keep(self, model: Model, batch: Batch) -> None:
        """Check a batch now, and keep a copy of it until the model resumes."""
        schema = self._kept_schema if self._kept and self._kept_schema else model.schema.copy()
        if growth := schema.check(batch):
            schema.extend(growth)
        self._kept_schema = schema
        self._kept.append(unpack_batch(pack_batch(batch)))


def _model_of(settings: dict[str, Any], limits: Limits) -> Model:
    if settings.get("positive") is not None and settings.get("classes") is None:
        settings = settings | {"classes": "open"}
    return Model(parse_settings(settings, limits), limits)


def _plain(value: Any) -> Any:
    """Settings as JSON would give them, from NumPy's types and from tuples."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(value if SCALARS.issuperset(map(type, value)) else map(_plain, value))
    return value.tolist() if hasattr(value, "tolist") else value


def _rows_of(features: Any) -> tuple[Any, bool]:
    """The samples as a list, an array or a data frame, and whether one was given alone."""
    if isinstance(features, Mapping):
        return [features], True
    if isinstance(features, np.ndarray) and features.ndim == 1 and not features.dtype.names:
        return features[None], True
    if _is_table(features):
        return features, False
    if hasattr(features, "to_dict"):
        return [features.to_dict()], True
    if isinstance(features, str | bytes) or not isinstance(features, Iterable):
        kind = type(features).__name__
        raise InvalidInput(f"features must be a dict, a list or an array, not {kind}")
    rows = list(features)
    if rows and not isinstance(rows[0], Mapping | list | tuple | np.ndarray):
        return [rows], True
    return rows, False


def _is_table(features: Any) -> bool:
    return isinstance(features, np.ndarray) or any(
        hasattr(features, a) for a in ("columns", "tocsr")
    )


def _listed(given: Any, what: str) -> Any:
    if given is None and what == "weights":
        return None
    if hasattr(given, "__array__") and np.ndim(given):
        values = columns.array_of(given)
        has_gaps = values.dtype == object or (values.dtype.kind == "f" and np.isnan(values).any())
        return _with_none_for_nan(values.tolist(), 0) if has_gaps else values
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise InvalidInput(f"many samples need as many {what}, in a list or an array")
    return list(given)


def _batch_of(rows: Any, labels: Any, weights: Any) -> Batch | None:
    count = rows.shape[0] if hasattr(rows, "tocsr") else len(rows)
    for given, what in ((labels, "labels"), (weights, "weights")):
        if given is not None and len(given) != count:
            raise InvalidInput(f"there are {count} samples, but {len(given)} {what}")
    if not count:
        return None
    if type(rows) is np.ndarray and rows.dtype.kind == "f":
        return batch_of_arrays(rows, labels, weights)
    if _is_table(rows):
        return _batch_of_table(rows, labels, weights)
    if not _are_plain_dicts(rows):
        rows = [_with_none_for_nan(row, number) for number, row in enumerate(rows)]
    given = (_plain(values) for values in (labels, weights) if values is not None)
    samples = list(map(Sample, rows, *given))
    return batch_of(samples, labelled=labels is not None)


def _batch_of_table(given: Any, labels: Any, weights: Any) -> Batch | None:
    """The client reads the columns, so that a frame means the same here as sent to a server."""
    try:
        table, _ = columns.split(given)
    except ClientInvalidInput as error:
        if isinstance(error, ClientInvalidSample) and error.row is not None:
            raise InvalidSample(error.reason, error.row, error.feature) from None
        raise InvalidInput(str(error)) from None
    if not tables.fits_a_block(table):
        return _batch_of(list(tables.rows_of(table)), labels, weights)
    if (matrix := table.matrix) is not None:
        dense = matrix.toarray() if hasattr(matrix, "toarray") else matrix
        return batch_of_arrays(dense, labels, weights)
    names, cells = list(table.columns), table.columns.items()
    strings = {name: column.tolist() for name, column in cells if column.dtype == object}
    gaps = np.full(table.rows, np.nan, np.float32)
    values = np.column_stack([gaps if name in strings else column for name, column in cells])
    batch = batch_of_arrays(values, labels, weights, names)
    if not strings:
        return batch
    if text_fault("".join(cell for column in strings.values() for cell in column if cell)):
        raise InvalidInput("a string of the data frame is not valid Unicode")
    numbers = values[:, [name not in strings for name in names]]
    return replace(batch, features=cells_of_columns(names, numbers, strings, table.types))


def _are_plain_dicts(rows: Any) -> bool:
    """Whether all rows are flat dicts without NaN. This usual case needs no Python loop."""
    if set(map(type, rows)) != {dict}:
        return False
    values = list(chain.from_iterable(map(dict.values, rows)))
    return SCALARS.issuperset(map(type, values)) and all(map(eq, values, values))


def _with_none_for_nan(row: Any, number: int) -> Any:
    if isinstance(row, Mapping):
        flat = flattened(row, number)
        return {name: None if columns.is_missing(value) else value for name, value in flat.items()}
    if isinstance(row, list | tuple) or (isinstance(row, np.ndarray) and row.ndim):
        return [None if columns.is_missing(value) else value for value in row]
    return row
