"""What a label means: 0 or 1 for a binary model, otherwise the name of a class."""

from dogvane.errors import InvalidSample, quoted
from dogvane.samples.values import LONGEST_NAME

Label = bool | int | float | str

# True and 1.0 are equal to 1, and so find the same entry.
_BINARY: dict[Label, int] = {1: 1, 0: 0, -1: 0, "1": 1, "0": 0, "-1": 0, "true": 1, "false": 0}


def binary_code(label: Label, row: int) -> int:
    code = _BINARY.get(label.strip().lower() if isinstance(label, str) else label)
    if code is None:
        raise InvalidSample(
            f"the label is {quoted(label)}, but a binary model takes 1 or true, and 0, -1 or"
            " false; for other labels, create the model with 'classes'",
            row,
        )
    return code


def class_key(name: str) -> str:
    """Give the form in which class names are compared."""
    return name.strip().casefold()


def class_name(label: Label, row: int) -> str:
    """Give the name of a label's class. The label 7 is the class "7", and True is "true"."""
    if isinstance(label, bool):
        return "true" if label else "false"
    if isinstance(label, float) and not label.is_integer():
        raise InvalidSample(f"the label is {label!r}, but a class is a name or an integer", row)
    name = label.strip() if isinstance(label, str) else str(int(label))
    if not 0 < len(name) <= LONGEST_NAME:
        raise InvalidSample(f"a class's name must have 1 to {LONGEST_NAME} characters", row)
    return name
