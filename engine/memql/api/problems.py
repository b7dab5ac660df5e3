"""Every failure leaves as `application/problem+json`, with a stable `code`."""

import logging
from http import HTTPStatus
from typing import Final

from aiohttp import web

from memql.errors import Invalid, MemqlError
from memql.language.values import encode_json
from memql.store.database import explain

log = logging.getLogger(__name__)

_HEADERS: Final = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_ROUTING_CODES: Final = {404: "route_unknown", 405: "method_not_allowed", 408: "body_too_slow"}


def problem_for(failure: Exception, request: web.Request) -> web.Response:
    if isinstance(failure, web.HTTPException):
        code = _ROUTING_CODES.get(failure.status, "request_invalid")
        response = _problem(failure.status, code, failure.text or failure.reason)
        if allowed := failure.headers.get("Allow"):
            response.headers["Allow"] = allowed
        return response
    if isinstance(failure, web.RequestPayloadError):
        failure = Invalid("request_invalid", "the request's body cannot be decoded")
    error = explain(failure)
    if isinstance(error, MemqlError):
        return _problem(error.status, error.code, error.message, **error.details)
    log.error("%s %s failed", request.method, request.rel_url.raw_path, exc_info=error)
    return _problem(500, "internal_error", "the engine failed; its log has the cause")


def _problem(status: int, code: str, detail: str, /, **details: object) -> web.Response:
    body = {
        **details,
        "title": HTTPStatus(status).phrase,
        "status": status,
        "code": code,
        "detail": detail.encode(errors="backslashreplace").decode(),
    }
    return web.Response(
        status=status,
        body=encode_json(body),
        content_type="application/problem+json",
        headers=_HEADERS.get(status),
    )
