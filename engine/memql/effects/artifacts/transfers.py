"""Streams an HTTP request's body in, and a reply's body out."""

import asyncio
from collections.abc import AsyncIterator

from aiohttp import web
from aiohttp.http import HttpProcessingError

from memql.effects.artifacts.backend import STALL_SECONDS
from memql.errors import Invalid, MemqlError


async def received(request: web.Request) -> AsyncIterator[bytes]:
    try:
        while chunk := await asyncio.wait_for(request.content.readany(), STALL_SECONDS):
            yield chunk
    except (OSError, HttpProcessingError, web.RequestPayloadError):
        raise Invalid("upload_broken", "the upload broke off or stalled; send it again") from None


async def send(
    request: web.Request, response: web.StreamResponse, chunks: AsyncIterator[bytes]
) -> web.StreamResponse:
    """Raises a failure that comes before the first chunk. A later one can only cut the reply."""
    chunk = await anext(chunks, b"")
    try:
        await response.prepare(request)
        while chunk:
            await asyncio.wait_for(response.write(chunk), STALL_SECONDS)
            chunk = await anext(chunks, b"")
    except (MemqlError, OSError):
        if request.transport:
            request.transport.abort()
    return response
