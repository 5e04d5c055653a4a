"""How errors look over HTTP."""

import msgspec
from aiohttp import web

from dogvane import errors
from dogvane.errors import DogvaneError


class Unauthorized(DogvaneError):
    code = "unauthorized"


class Forbidden(DogvaneError):
    code = "forbidden"


class MethodNotAllowed(DogvaneError):
    code = "method_not_allowed"

    def __init__(self, method: str, allowed: list[str]) -> None:
        super().__init__(f"this path takes {', '.join(allowed)}, not {errors.quoted(method)}")
        self.allowed = allowed


class UploadStalled(DogvaneError):
    code = "upload_stalled"


class Internal(DogvaneError):
    code = "internal"


class Problem(msgspec.Struct):
    code: str
    message: str


class Error(msgspec.Struct):
    error: Problem


_STATUSES: dict[type, int] = {
    errors.InvalidInput: 400,
    Unauthorized: 401,
    Forbidden: 403,
    errors.NotFound: 404,
    MethodNotAllowed: 405,
    UploadStalled: 408,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.UnsupportedFormat: 415,
    errors.Overloaded: 429,
    errors.Unavailable: 503,
}


def refusal(error: DogvaneError) -> web.Response:
    status = next((_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES), 500)
    message = str(error).encode(errors="backslashreplace").decode()
    body = msgspec.json.encode(Error(Problem(error.code, message)))
    response = web.Response(body=body, status=status, content_type="application/json")
    if status in (429, 503):
        response.headers["Retry-After"] = "1"
    elif isinstance(error, Unauthorized):
        response.headers["WWW-Authenticate"] = "Bearer"
    elif isinstance(error, MethodNotAllowed):
        response.headers["Allow"] = ", ".join(error.allowed)
    return response
