"""A PostgreSQL server that is there to be crashed, stopped and frozen."""

import contextlib
import os
import signal
from urllib.parse import unquote

import asyncpg

from memql.store.database import OUTAGES
from memql.store.embedded import embedded_postgres
from tests.harness import eventually

# What a process has written outlives it, so fsync would add nothing to these crashes but time.
SETTINGS = {"fsync": "off", "max_connections": "200"}


class Postgres:
    def __init__(self, data):
        self._data = data
        self._running = contextlib.AsyncExitStack()

    async def open(self, stack):
        stack.push_async_exit(self._running)
        await self._start()
        return self

    async def kill_backend(self):
        """The server answers that by ending every other, and replaying its log."""
        async with self._connection() as victim:
            os.kill(victim.get_server_pid(), signal.SIGKILL)

    async def end_sessions(self):
        async with self._connection() as connection:
            await connection.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                "WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
            )

    @contextlib.asynccontextmanager
    async def stopped(self, crash=False):
        """A crash skips the checkpoint, and loses the commits that did not wait for the log."""
        if crash:
            os.kill(self._postmaster(), signal.SIGQUIT)
        await self._running.aclose()
        yield
        await self._start()

    @contextlib.asynccontextmanager
    async def frozen(self):
        """The kernel still accepts connections and acknowledges what is sent."""
        with contextlib.ExitStack() as thaw:

            def freeze(pid):
                _signal(pid, signal.SIGSTOP)
                thaw.callback(_signal, pid, signal.SIGCONT)

            async with self._connection() as connection:
                freeze(self._postmaster())
                for (pid,) in await connection.fetch("SELECT pid FROM pg_stat_activity"):
                    freeze(pid)
            yield

    @contextlib.asynccontextmanager
    async def locking(self, row_id):
        """As a person with psql might. It ends early if it is chosen to break a deadlock."""
        async with self._connection() as connection:
            with contextlib.suppress(asyncpg.DeadlockDetectedError):
                await connection.execute("BEGIN")
                await connection.execute("SELECT FROM memql.rows WHERE id = $1 FOR UPDATE", row_id)
            yield

    async def _start(self):
        self._url = await self._running.enter_async_context(embedded_postgres(self._data, SETTINGS))
        self.socket = f"{unquote(self._url.partition('host=')[2])}/.s.PGSQL.5432"

    def _postmaster(self):
        return int((self._data / "postgres" / "postmaster.pid").read_text().split()[0])

    @contextlib.asynccontextmanager
    async def _connection(self):
        async def connect():
            with contextlib.suppress(*OUTAGES):
                return await asyncpg.connect(self._url)

        connection = await eventually(connect, timeout=120)
        try:
            yield connection
        finally:
            connection.terminate()


def _signal(pid, number):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)
