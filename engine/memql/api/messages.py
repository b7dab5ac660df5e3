"""Reads request bodies and writes replies."""

from typing import Final

from aiohttp import web

from memql.errors import Invalid, TooLarge
from memql.language.values import Payload, Value, encode_json, parse_json

MAX_BODY_BYTES: Final = 4 * 1024 * 1024


async def read_bytes(request: web.Request) -> bytes:
    if (request.content_length or 0) > MAX_BODY_BYTES:
        raise TooLarge("body_too_large", f"a request's body is at most {MAX_BODY_BYTES} bytes")
    return await request.read()


async def read_object(request: web.Request) -> Payload:
    """An empty body is an empty object."""
    body = await read_bytes(request)
    value = parse_json(body) if body else {}
    if not isinstance(value, dict):
        raise Invalid("json_invalid", "the body must be a JSON object")
    return value


def reply(result: Value, status: int = 200) -> web.Response:
    return reply_encoded(encode_json(result), None, status)


def reply_encoded(result: bytes, cursor: str | None = None, status: int = 200) -> web.Response:
    body = b'{"result":%b,"cursor":%b}' % (result, encode_json(cursor))
    return web.Response(status=status, body=body, content_type="application/json")
