"""Whether labels suit a schema's classes, and which they would add."""

from dogvane.errors import InvalidSample, quoted
from dogvane.features.checks import firsts_of
from dogvane.features.known import Known
from dogvane.samples.batch import Labels
from dogvane.samples.labels import class_key, class_name
from dogvane.samples.values import SampleTooLarge


def check_labels(schema: Known, labels: Labels) -> list[str]:
    """The classes that are new, in the order of the rows."""
    classes, codes = schema.settings.classes, labels.codes
    if classes is None and labels.values in ((0, 1), (1, 0), (0,), (1,)):
        return []
    if labels.values is None and classes != "open":
        count = len(schema.classes) or 2
        if (codes[0] if len(codes) == 1 else codes.max()) >= count:
            row = int((codes >= count).argmax())
            raise InvalidSample(
                f"the label is {codes[row]}, but this model's are 0 to {count - 1}", row
            )
        return []
    values = labels.values or range(int(codes.max()) + 1)
    try:
        if all(schema.class_of(value) is not None for value in values):
            return []
    except InvalidSample:
        pass  # It is raised again below, with its row, unless no row has that label.
    new: dict[str, str] = {}
    for row in firsts_of(codes, len(values)).tolist():
        value = values[codes[row]]
        if schema.class_of(value, row) is not None:
            continue
        if classes != "open":
            known = quoted(schema.classes, 200)
            raise InvalidSample(f"the label {quoted(value)} is not among {known}", row)
        name = class_name(value, row)
        new.setdefault(class_key(name), name)
        if len(schema.classes) + len(new) > schema.most_classes:
            raise SampleTooLarge(
                f": the label {quoted(value)} is one class too many;"
                f" the most is {schema.most_classes} (--max-classes)",
                row,
            )
    return list(new.values())
