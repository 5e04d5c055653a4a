"""Every expected failure, split by whose fault it is. The codes are public and stable."""

from typing import ClassVar


class DogvaneError(Exception):
    """An expected failure. Its text is one plain sentence that names the cause."""

    code: ClassVar[str] = "error"


class InvalidInput(DogvaneError, ValueError):
    """The caller sent something that cannot be used."""

    code = "invalid_input"


class InvalidSample(InvalidInput):
    """One sample is wrong. `row` counts from 0; the message counts from 1, as people do."""

    code = "invalid_sample"

    def __init__(self, reason: str, row: int, feature: str | None = None) -> None:
        where = f"sample {row + 1}" + ("" if feature is None else f", feature {quoted(feature)}")
        super().__init__(f"{where}: {reason}")
        self.reason = reason
        self.row = row
        self.feature = feature


class InvalidSettings(InvalidInput):
    code = "invalid_settings"


class UnreadableModel(InvalidInput):
    """A saved model or a stored record is corrupt, or was written by a newer release."""

    code = "unreadable_model"


class TooLarge(DogvaneError):
    """A limit was passed. The message names its flag."""

    code = "too_large"


class UnsupportedFormat(DogvaneError):
    code = "unsupported_format"


class NotFound(DogvaneError):
    code = "not_found"


class Conflict(DogvaneError):
    code = "conflict"


class Overloaded(DogvaneError):
    """A bounded queue is full; the same request may succeed later."""

    code = "overloaded"


class BacklogFull(Overloaded):
    code = "backlog_full"


class Unavailable(DogvaneError):
    """The service cannot answer now, through no fault of the caller."""

    code = "unavailable"


class StoreUnavailable(Unavailable):
    code = "store_unavailable"


class BrokenModel(Conflict):
    """The model's stored data cannot be read. It is kept as it is, and learns nothing."""

    code = "broken_model"


def quoted(text: object, most: int = 60) -> str:
    """Give a user's value as it should appear in a message: escaped, and shortened."""
    shown = repr(text)
    return shown if len(shown) <= most else shown[: most - 1] + "…"
