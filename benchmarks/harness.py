"""What the benchmarks share: one PostgreSQL with default durability, engines, and load."""

import asyncio
import contextlib
import itertools
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Final, Self, cast

import asyncpg

from memql.language.values import Payload
from memql.runtime.admission import compile_source
from memql.runtime.engine import Engine
from memql.runtime.secrets import GivenSecrets
from memql.runtime.settings import Settings
from memql.store.database import Database
from memql.store.embedded import embedded_postgres
from memql.store.migrate import migrate
from memql.store.programs import ProgramSource, activate

CONCURRENCY: Final = 32
OWNER_KEY: Final = "bench"
FILLER: Final = "".join(f"{n * 7919 % 10_000:04}" for n in range(110))
"""Brings a row to about 500 bytes."""


@dataclass(frozen=True)
class Result:
    ours: float
    peer: float
    unit: str = "/s"
    lower_is_better: bool = False

    @property
    def ratio(self) -> float:
        return self.peer / self.ours if self.lower_is_better else self.ours / self.peer


class Postgres:
    def __init__(self, url: str) -> None:
        self._url = url
        self._numbers = itertools.count()

    @classmethod
    @contextlib.asynccontextmanager
    async def start(cls) -> AsyncIterator[Self]:
        with tempfile.TemporaryDirectory() as data:
            async with embedded_postgres(Path(data)) as url:
                yield cls(url)

    @contextlib.asynccontextmanager
    async def database(self) -> AsyncIterator[str]:
        """An empty one, after a checkpoint, so that no side pays for the other's writes."""
        name = f"bench_{next(self._numbers)}"
        admin = await asyncpg.connect(self._url)
        await admin.execute(f"CREATE DATABASE {name}")
        await admin.execute("CHECKPOINT")
        try:
            yield self._url.replace("/postgres?", f"/{name}?")
        finally:
            await admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
            await admin.close()


async def install(url: str, text: str, connectors: Mapping[str, Payload] | None = None) -> None:
    """Makes `text` the domain `bench` of the program in force."""
    source = ProgramSource({"bench": {"automations.memql": text}}, connectors or {})
    db = await Database.connect(url)
    await migrate(db)
    await activate(db, source, compile_source(source))
    await db.close()


@contextlib.asynccontextmanager
async def engine(url: str, roles: Iterable[str] = ("bff",)) -> AsyncIterator[Engine]:
    db = await Database.connect(url)
    running = Engine(db, Settings(), GivenSecrets(), roles)
    async with running.running():
        await running.wait_until_ready()
        yield running
    await db.close()


def api(url: str) -> contextlib.AbstractAsyncContextManager[int]:
    """One `bff` process. Yields its port."""
    command = ["-m", "memql", "serve", "--role", "bff", "--host", "127.0.0.1"]
    env = {"MEMQL_DATABASE_URL": url, "MEMQL_OWNER_KEY": OWNER_KEY, "MEMQL_LOG_LEVEL": "warning"}
    return _server(lambda port: (command, {**env, "MEMQL_PORT": str(port)}))


def uvicorn(app: str, url: str) -> contextlib.AbstractAsyncContextManager[int]:
    """One process on uvloop and httptools, given DATABASE_URL. It must answer /readyz."""
    command = ["-m", "uvicorn", app, "--no-access-log", "--log-level", "warning"]
    command += ["--loop", "uvloop", "--http", "httptools", "--port"]
    return _server(lambda port: ([*command, str(port)], {"DATABASE_URL": url}))


@contextlib.asynccontextmanager
async def _server(launch: Callable[[int], tuple[list[str], dict[str, str]]]) -> AsyncIterator[int]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port: int = probe.getsockname()[1]
    arguments, env = launch(port)
    process = await asyncio.create_subprocess_exec(
        sys.executable, *arguments, env=os.environ | env, stdout=subprocess.DEVNULL
    )
    try:
        async with asyncio.timeout(60):
            while not await _is_ready(port):
                await asyncio.sleep(0.05)
        yield port
    finally:
        process.terminate()
        await process.wait()


async def _is_ready(port: int) -> bool:
    with contextlib.suppress(OSError, RuntimeError):
        await http_rate(port, 1, lambda _: b"GET /readyz HTTP/1.1\r\nHost: bench\r\n\r\n", 1)
        return True
    return False


async def rate(count: int, operation: Callable[[int], Awaitable[object]]) -> float:
    """Operations per second, from `CONCURRENCY` callers that each wait for their answer."""
    numbers = iter(range(count))

    async def caller() -> None:
        for number in numbers:
            await operation(number)

    started = time.perf_counter()
    await asyncio.gather(*(caller() for _ in range(CONCURRENCY)))
    return count / (time.perf_counter() - started)


def post(path: str, body: bytes, key: str = OWNER_KEY) -> bytes:
    head = f"POST {path} HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {key}\r\n"
    return (
        f"{head}Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n".encode()
        + body
    )


async def http_rate(
    port: int, count: int, request: Callable[[int], bytes], connections: int = CONCURRENCY
) -> float:
    """Requests per second, from connections that each wait for their answer."""
    requests, loop = iter([request(number) for number in range(count)]), asyncio.get_running_loop()

    async def call() -> None:
        _, caller = await loop.create_connection(lambda: _Caller(requests), "127.0.0.1", port)
        await caller.finished

    started = time.perf_counter()
    await asyncio.gather(*(call() for _ in range(connections)))
    return count / (time.perf_counter() - started)


class _Caller(asyncio.BufferedProtocol):
    """Counts a reply's bytes and keeps none: the load shares its cores with what it measures."""

    def __init__(self, requests: Iterator[bytes]) -> None:
        self.finished: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._requests = requests
        self._buffer = bytearray(64 * 1024)
        self._missing = 0
        self._failure: str | None = "the server hung up"

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._send()

    def get_buffer(self, sizehint: int) -> bytearray:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        if not self._missing:  # a server writes its head in one piece
            head = self._buffer[: self._buffer.index(b"\r\n\r\n", 0, nbytes) + 4]
            if not head.startswith(b"HTTP/1.1 200"):
                self._failure = repr(self._buffer[:nbytes])
                self._transport.close()
                return
            length = head.lower().partition(b"content-length:")[2].partition(b"\r")[0]
            self._missing = len(head) + int(length)
        self._missing -= nbytes
        if not self._missing:
            self._send()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._failure:
            self.finished.set_exception(exc or RuntimeError(self._failure))
        else:
            self.finished.set_result(None)

    def _send(self) -> None:
        if request := next(self._requests, None):
            self._transport.write(request)
        else:
            self._failure = None
            self._transport.close()
