"""Every failure that the client raises, named after the server's stable error codes."""

import ast
import re

import httpx

# Matches "sample 3, feature 'age': ". A name that the server cut short stays in the reason.
_PLACE = re.compile(
    r"sample (?P<number>\d+)"
    r"""(?:, feature (?P<feature>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?=:))?[:,]? ?"""
)


class DogvaneError(Exception):
    """The root of the client's errors. Its text is one sentence that names the cause."""

    code: str = "error"
    """The server's error code."""
    status: int | None = None
    """The HTTP status, if the server answered."""
    retry_after_seconds: float | None = None
    accepted: int = 0
    """How many samples or labels of the failed call are known to be stored."""


class InvalidInput(DogvaneError, ValueError):
    """The caller gave something that cannot be used."""

    code = "invalid_input"


class InvalidSample(InvalidInput):
    """One sample is wrong. `row` counts from 0 in the caller's input; the message counts from 1."""

    code = "invalid_sample"
    row: int | None = None
    feature: str | None = None
    reason: str = ""
    """The message without the row and the feature."""


class InvalidSettings(InvalidInput):
    """A setting is unknown, out of range, or does not go with another."""

    code = "invalid_settings"


class UnreadableModel(InvalidInput):
    """An export or a scorer document is damaged, or too new to be read."""

    code = "unreadable_model"


class Unauthorized(DogvaneError):
    """The token is missing or wrong."""

    code = "unauthorized"


class Forbidden(DogvaneError):
    """The token may only read."""

    code = "forbidden"


class NotFound(DogvaneError):
    """There is no such model, case, entity or snapshot."""

    code = "not_found"


class Conflict(DogvaneError):
    """The request contradicts the model, or an earlier request under the same key."""

    code = "conflict"


class BrokenModel(Conflict):
    """The model has stopped learning. Its state's `problem` says why."""

    code = "broken_model"


class TooLarge(DogvaneError):
    """The request, or the model that it would make, is past one of the server's limits."""

    code = "too_large"


class UnsupportedFormat(DogvaneError):
    """The server does not read this media type or encoding."""

    code = "unsupported_format"


class Overloaded(DogvaneError):
    """A queue on the server stayed full for as long as the client retried."""

    code = "overloaded"


class BacklogFull(Overloaded):
    """Too many of the model's samples are waiting to be learned."""

    code = "backlog_full"


class Unavailable(DogvaneError):
    """The service could not answer. The last request may or may not have been stored."""

    code = "unavailable"


class StoreUnavailable(Unavailable):
    """The server cannot reach its Redis."""

    code = "store_unavailable"


class Unreachable(Unavailable):
    """No reply came from any server."""

    code = "unreachable"


class NotLearnedYet(DogvaneError):
    """The input is stored and will be learned, but the wait ran out. Do not send it again."""

    code = "not_learned_yet"


class UnexpectedReply(DogvaneError):
    """The server failed, or is not dogvane."""

    code = "unexpected_reply"


_BY_STATUS: dict[int, type[DogvaneError]] = {
    400: InvalidInput,
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    408: Unavailable,
    409: Conflict,
    413: TooLarge,
    415: UnsupportedFormat,
    429: Overloaded,
    502: Unavailable,
    503: Unavailable,
    504: Unavailable,
}
_BY_CODE: dict[str, type[DogvaneError]] = {
    kind.code: kind
    for kind in (
        InvalidSample,
        InvalidSettings,
        UnreadableModel,
        BrokenModel,
        BacklogFull,
        StoreUnavailable,
    )
}


def error_of(response: httpx.Response, server: str) -> DogvaneError:
    """The error that a refusal stands for, whether dogvane or a proxy before it refused."""
    status = response.status_code
    kind = _BY_STATUS.get(status, UnexpectedReply)
    try:
        body = response.json()["error"]
        code, message = str(body["code"]), str(body["message"])
    except (ValueError, LookupError, TypeError):
        # A 404 from some other server must not be taken to mean that the model is missing.
        kind = UnexpectedReply if status == 404 else kind
        code, message = kind.code, f"{server} answered {status} {response.reason_phrase}".strip()
    error = _BY_CODE.get(code, kind)(message)
    error.code, error.status = code, status
    delay = response.headers.get("Retry-After", "")
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", delay):
        error.retry_after_seconds = float(delay)
    if isinstance(error, InvalidSample):
        error.reason = message
        if place := _PLACE.match(message):
            error.row, error.reason = int(place["number"]) - 1, message[place.end() :]
            error.feature = ast.literal_eval(place["feature"]) if place["feature"] else None
    return error


def invalid_sample(reason: str, row: int, feature: str | None = None) -> InvalidSample:
    """A fault that the client found itself, worded as the server words them."""
    where = f"sample {row + 1}" + ("" if feature is None else f", feature {feature!r}")
    error = InvalidSample(f"{where}: {reason}")
    error.reason, error.row, error.feature = reason, row, feature
    return error


def renumber(error: DogvaneError, offset: int) -> None:
    """Make an error about a request that began at row `offset` speak of the whole input."""
    message = re.sub(r"^sample (\d+)", lambda m: f"sample {int(m[1]) + offset}", str(error))
    error.args = (message,)
    if isinstance(error, InvalidSample) and error.row is not None:
        error.row += offset
