"""Reads request bodies and writes replies."""

import asyncio
import time
from typing import Final

from aiohttp import web

from memql.api.shedding import SEAT, SMALL_BYTES
from memql.errors import Invalid, TooLarge
from memql.language.values import Payload, Value, encode_json, parse_json

MAX_BODY_BYTES: Final = 4 * 1024 * 1024
TRANSFER_SECONDS: Final = 60
"""For a body to arrive, and for a large reply to be taken."""


async def read_bytes(request: web.Request) -> bytes:
    """A large body is charged as it arrives, so that announcing one takes no room."""
    content, seat, body = request.content, request[SEAT], bytearray()
    deadline = time.monotonic() + TRANSFER_SECONDS
    while max(len(body), request.content_length or 0) <= MAX_BODY_BYTES:
        if content.at_eof():
            return bytes(body)
        body += content.read_nowait() or await _next_chunk(request, deadline)
        if len(body) > SMALL_BYTES:
            seat.hold(seat.room.bodies, len(body))
    raise TooLarge("body_too_large", f"a request's body is at most {MAX_BODY_BYTES} bytes")


async def _next_chunk(request: web.Request, deadline: float) -> bytes:
    try:
        async with asyncio.timeout(deadline - time.monotonic()):
            return await request.content.readany()
    except TimeoutError:
        raise web.HTTPRequestTimeout(text=f"the body took over {TRANSFER_SECONDS} s") from None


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


async def send_if_large(request: web.Request, response: web.StreamResponse) -> None:
    """Keeps a large reply on the request's account until the client has taken it."""
    body = response.body if isinstance(response, web.Response) else None
    if not isinstance(body, bytes) or len(body) <= SMALL_BYTES:
        return
    seat, is_read = request[SEAT], request.method == "GET" or request.path.startswith("/v1/query/")
    seat.hold(seat.room.replies, len(body), refusable=is_read)  # a write has happened by now
    try:
        async with asyncio.timeout(TRANSFER_SECONDS):
            await response.prepare(request)
            await response.write_eof()
    except OSError:  # the client has left, or stalled
        if request.transport:
            request.transport.abort()
