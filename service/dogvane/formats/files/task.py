"""What the two readers, of tables and of samples, are given and must give back."""

from collections.abc import Callable
from dataclasses import dataclass, field

from dogvane.features.schema import Schema
from dogvane.formats.files.label_column import LabelColumn
from dogvane.formats.files.options import FileOptions
from dogvane.formats.files.spool import Spool
from dogvane.samples.batch import FeatureType


@dataclass(frozen=True)
class Task:
    options: FileOptions
    schema: Schema
    """What the model knows; for a new model, only what its settings declare."""
    labelled: bool
    spool: Spool
    advance: Callable[[], None] = lambda: None
    """Called after each chunk."""

    @property
    def known_names(self) -> list[str]:
        return list(dict.fromkeys([*self.schema.names, *self.schema.declared]))


@dataclass
class Findings:
    form: str
    types: dict[str, FeatureType]
    """Each feature of the file, in order."""
    labels: LabelColumn | None
    notes: list[str]
    is_table: bool
    ignored: list[str]
    """The features that the option `ignore` named, as the file spells them."""
    declare: dict[str, FeatureType] = field(default_factory=dict)
    """Types that the batches cannot carry, and that the model would not arrive at by itself."""
