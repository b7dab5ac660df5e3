"""The change feed over HTTP: a long poll, or server-sent events."""

import asyncio
import contextlib
import math
from typing import Final

from aiohttp import web

from memql.api.authentication import Authenticator
from memql.api.messages import reply_encoded
from memql.api.problems import problem_for
from memql.api.routes import ACTOR
from memql.errors import Invalid
from memql.store.reads.changes import Changes, Mark, Stretch
from memql.store.store import Store

EVENT_STREAM: Final = "text/event-stream"
DEFAULT_WAIT_SECONDS: Final = 2
LONGEST_WAIT_SECONDS: Final = 60
HEARTBEAT_SECONDS: Final = 15
"""Proxies close a connection that stays silent."""


class Feed:
    def __init__(self, store: Store, authenticator: Authenticator) -> None:
        self._changes = Changes(store)
        self._authenticator = authenticator
        self._stopping: asyncio.Future[bool] = asyncio.get_running_loop().create_future()

    def add_to(self, app: web.Application) -> None:
        app.router.add_get("/v1/changes/{concept}", self._get, allow_head=False)
        app.on_shutdown.append(self._stop)

    async def _stop(self, _: web.Application) -> None:
        self._stopping.set_result(True)

    async def _get(self, request: web.Request) -> web.StreamResponse:
        concept, seconds = request.match_info["concept"], _wait(request)
        # A client that reconnects keeps its first URL, and adds the header.
        cursor = request.headers.get("Last-Event-ID") or request.query.get("cursor")
        mark = await self._changes.open(concept, cursor)
        stretch = await self._changes.read(concept, mark, request[ACTOR])
        if EVENT_STREAM in request.headers.get("Accept", ""):
            return await self._stream(request, concept, stretch)
        if not stretch.changes:
            stretch = await self._next(request, concept, stretch.end, seconds)
        result = b"[%b]" % b",".join(change for _, change in stretch.changes)
        response = reply_encoded(result, self._changes.cursor(concept, stretch.end))
        response.headers["Cache-Control"] = "no-store"
        return response

    async def _stream(
        self, request: web.Request, concept: str, stretch: Stretch
    ) -> web.StreamResponse:
        response = web.StreamResponse(
            headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
        )
        response.content_type = EVENT_STREAM
        with contextlib.suppress(ConnectionError):  # the client has left
            await response.prepare(request)
            while self._is_wanted(request):
                await response.write(self._events(concept, stretch))
                try:
                    if stretch.changes:
                        stretch = await self._read(request, concept, stretch.end)
                    else:
                        stretch = await self._next(request, concept, stretch.end, HEARTBEAT_SECONDS)
                except Exception as error:
                    problem = problem_for(error, request).text
                    await response.write(f"event: problem\ndata: {problem}\n\n".encode())
                    break
        return response

    def _events(self, concept: str, stretch: Stretch) -> bytes:
        """With no data, an event only moves the client's cursor."""
        cursor = self._changes.cursor
        events = [
            b"id: %b\ndata: %b\n\n" % (cursor(concept, mark).encode(), change)
            for mark, change in stretch.changes
        ]
        return b"".join(events) or f"id: {cursor(concept, stretch.end)}\n\n".encode()

    async def _next(self, request: web.Request, concept: str, end: Mark, seconds: float) -> Stretch:
        """Waits, for a caller who has caught up."""
        clock = asyncio.get_running_loop().time
        deadline, stretch = clock() + seconds, Stretch([], end)
        while not stretch.changes and self._is_wanted(request) and clock() < deadline:
            watch = self._changes.watch(concept, stretch.end)
            await asyncio.wait(
                [watch, self._stopping],
                timeout=deadline - clock(),
                return_when=asyncio.FIRST_COMPLETED,
            )
            if watch.done() and watch.result():
                stretch = await self._read(request, concept, stretch.end)
            else:
                await self._authenticator.authenticate(request.headers["Authorization"])
        return stretch

    async def _read(self, request: web.Request, concept: str, after: Mark) -> Stretch:
        """The key may have been revoked, or the token have expired, since the request began."""
        actor = await self._authenticator.authenticate(request.headers["Authorization"])
        return await self._changes.read(concept, after, actor)

    def _is_wanted(self, request: web.Request) -> bool:
        return request.transport is not None and not self._stopping.done()


def _wait(request: web.Request) -> float:
    try:
        seconds = float(request.query.get("wait") or DEFAULT_WAIT_SECONDS)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds <= LONGEST_WAIT_SECONDS:
        message = f"wait is a number of seconds, from 0 to {LONGEST_WAIT_SECONDS}"
        raise Invalid("argument_invalid", message, field="wait")
    return seconds
