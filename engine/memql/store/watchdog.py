"""Notices a database that has gone silent, so that its callers get an error instead of a wait.

TCP cannot: a frozen server's kernel, or a proxy in front of a lost one, still acknowledges
everything. A statement's age cannot either, since some rightly take long. So when nothing at all
has come back for a while, a new connection is tried, and only its silence counts.
"""

import asyncio
import logging
import weakref
from collections.abc import Awaitable, Callable
from typing import Any, Final, TypeAlias

import asyncpg

Opener: TypeAlias = Callable[..., Awaitable["asyncpg.Connection[asyncpg.Record]"]]

QUIET_SECONDS: Final = 1
log = logging.getLogger(__name__)


class Watchdog:
    def __init__(self, url: str, opener: Opener) -> None:
        """`opener` raises `TimeoutError` when it gets no answer."""
        self._url, self._open = url, opener
        self._connections: weakref.WeakSet[asyncpg.Connection[asyncpg.Record]] = weakref.WeakSet()
        self._connecting = 0
        self._has_heard = False
        self._is_silent = False

    async def connect(
        self, dsn: str | None = None, **options: Any
    ) -> "asyncpg.Connection[asyncpg.Record]":
        """Fails at once in a silence, or each caller in the pool's queue would time out in turn."""
        if self._is_silent:
            raise asyncpg.ConnectionFailureError("it does not answer")
        self._connecting += 1
        try:
            connection = await self._open(dsn, **options)
        finally:
            self._connecting -= 1
        self._connections.add(connection)
        return connection

    async def heard(self, _: object) -> None:
        """For the pool to call with each connection that comes back to it in good order."""
        self._has_heard = True

    async def watch(self, pool: "asyncpg.Pool[asyncpg.Record]") -> None:
        while True:
            self._has_heard = False
            await asyncio.sleep(QUIET_SECONDS)
            is_waiting = self._connecting or pool.get_size() > pool.get_idle_size()
            if self._is_silent or (is_waiting and not self._has_heard):
                was_silent = self._is_silent
                self._is_silent = await self._times_out() and not self._has_heard
                if self._is_silent and not was_silent:
                    log.warning("the database does not answer; dropping every connection to it")
                    self._drop_connections()

    async def _times_out(self) -> bool:
        try:
            (await self._open(self._url)).terminate()
        except Exception as error:  # a refusal is an answer, which each caller gets for itself
            return isinstance(error, TimeoutError)
        return False

    def _drop_connections(self) -> None:
        """As a network would, so that whoever uses one sees an ordinary outage."""
        for connection in list(self._connections):
            connection._transport.abort()  # type: ignore[attr-defined]
