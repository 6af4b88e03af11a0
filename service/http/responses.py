"""JSON responses, and every failure as the contract's error body."""

from collections.abc import Mapping
from typing import Any, TypedDict

from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse

from riceleaf.models.errors import RiceleafError
from riceleaf.service.answers import Problem, problem
from riceleaf.service.http.state import Service

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_ROUTING_CODES = {404: "not_found", 405: "method_not_allowed"}
_EXAMPLES = {
    400: ("empty_file", "The file is empty, or the request is malformed."),
    401: ("unauthorized", "The API key is missing or wrong."),
    404: ("unknown_model", "There is no such model."),
    408: ("upload_timeout", "The upload took too long."),
    409: ("stale_evidence", "The evidence is from another model or version."),
    413: ("too_large", "The photo or the request is past a limit."),
    415: ("not_a_photo", "The file is not a photo."),
    422: ("damaged_photo", "The photo is damaged, or a field is missing or wrong."),
    503: ("overloaded", "The service is full or its engine has failed. See Retry-After."),
}
PREDICTION_ERRORS = tuple(status for status in _EXAMPLES if status != 409)


class ErrorBody(TypedDict):
    error: Problem


class ProtocolErrorBody(TypedDict):
    error: str


class Json(JSONResponse):
    def render(self, content: object) -> bytes:
        return to_json(content)


def documented(
    example: object, *statuses: int, protocol: bool = False
) -> dict[int | str, dict[str, Any]]:
    """OpenAPI's `responses` for a route that answers like `example` or fails with `statuses`."""

    def showing(body: object) -> dict[str, Any]:
        return {"content": {"application/json": {"example": body}}}

    responses: dict[int | str, dict[str, Any]] = {200: showing(example)}
    for status in statuses:
        code, message = _EXAMPLES[status]
        responses[status] = {
            "model": ProtocolErrorBody if protocol else ErrorBody,
            "description": message,
            **showing({"error": message if protocol else {"code": code, "message": message}}),
        }
    return responses


async def error_response(request: Request, error: Exception) -> Json:
    headers: Mapping[str, str] | None
    if isinstance(error, HTTPException):
        status, headers = error.status_code, error.headers
        code = _ROUTING_CODES.get(status, RiceleafError.code)
        body = Problem(code=code, message=f"{error.detail}. The routes are listed at /docs.")
    else:
        assert isinstance(error, RiceleafError)
        status, headers, body = error.status, _HEADERS.get(error.status), problem(error)
        # Frames hold the upload, and would wait in a cycle for the garbage collector.
        error.__traceback__ = None
    Service.of(request).metrics.errors.labels(body["code"]).inc()
    request.scope["riceleaf.error"] = body["code"]
    # The Open Inference Protocol's error is a bare string.
    protocol = request.scope["path"].startswith("/v2")
    return Json({"error": body["message"] if protocol else body}, status, headers)
