"""`drain`, `drain_http` and `latency`: the outbox, beside pgqueuer.

A backlog is timed from its worker's start until the database has recorded the last delivery.
"""

import asyncio
import contextlib
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import Final

import aiohttp
import asyncpg
from pgqueuer import AsyncpgDriver, AsyncpgPoolDriver, Job, Queries, QueueManager

from benchmarks import harness
from benchmarks.connector import CONNECTORS, InProcess, draining, until
from benchmarks.harness import CONCURRENCY, Postgres, Result
from benchmarks.write import PRICES, price
from memql.connectors.http import HttpType
from memql.language.actors import Actor
from memql.language.values import Payload, decode_json, encode_json
from memql.runtime.engine import Engine
from memql.sync.contract import ConnectorType, Entry, Pushed

BACKLOG: Final = 20_000
PEER_BATCH: Final = 1000
SAMPLES: Final = 1000
SAMPLE_SECONDS: Final = 0.01
SELLER: Final = Actor("seller", "writer")

Handler = Callable[[bytes], Awaitable[None]]


class Target(InProcess):
    def __init__(self, handle: Handler) -> None:
        self._handle = handle

    def push_batch(self, concept: str) -> int:
        return 500

    async def push(self, entries: Sequence[Entry]) -> Sequence[Pushed]:
        for entry in entries:
            await self._handle(entry.payload_json)
        return [Pushed()] * len(entries)


async def ignore(payload: bytes) -> None:
    pass


async def drain(postgres: Postgres) -> Result:
    ours = await _our_backlog(postgres, Target(ignore), CONNECTORS)
    return Result(ours, await _peer_backlog(postgres, ignore))


async def drain_http(postgres: Postgres) -> Result:
    async with harness.uvicorn("benchmarks.sink:app", "") as port:
        url = f"http://127.0.0.1:{port}"
        domain = {"concept": "v1:bench:price", "push": {"path": "/prices"}}
        http = {"baseUrl": url, "concurrency": CONCURRENCY, "domains": [domain]}
        ours = await _our_backlog(postgres, HttpType(), {"erp": {"type": "http", "http": http}})

        async with aiohttp.ClientSession(url, raise_for_status=True) as session:
            # Cheaper, under a large batch, than queueing for the session's connections.
            slots = asyncio.Semaphore(CONCURRENCY)

            async def post(payload: bytes) -> None:
                async with slots, session.post("/prices", data=payload) as response:
                    await response.read()

            return Result(ours, await _peer_backlog(postgres, post))


async def latency(postgres: Postgres) -> Result:
    """The writer and the drain share nothing but the database, as in a cluster."""
    ours, peer = _Stopwatch(), _Stopwatch()
    async with postgres.database() as url:
        await harness.install(url, PRICES, CONNECTORS)
        async with (
            harness.engine(url) as writer,
            harness.engine(url, roles=()) as reader,
            draining(reader, Target(ours.arrive)),
        ):
            await ours.time(lambda number: _write(writer, number))

    async with postgres.database() as url, _peer_queue(url) as queue, _peer(url, peer.arrive):
        await peer.time(lambda number: queue.enqueue("erp", encode_json(price(number))))
    return Result(ours.p99, peer.p99, " ms", lower_is_better=True)


class _Stopwatch:
    WARM_UP: Final = 50

    def __init__(self) -> None:
        self._committed: dict[int, float] = {}
        self._arrived: dict[int, float] = {}
        self._finished = asyncio.Event()

    async def time(self, write: Callable[[int], Awaitable[object]]) -> None:
        started = time.perf_counter()
        for number in range(self.WARM_UP + SAMPLES):
            await asyncio.sleep(started + number * SAMPLE_SECONDS - time.perf_counter())
            await write(number)
            self._committed[number] = time.perf_counter()
        await self._finished.wait()

    async def arrive(self, payload: bytes) -> None:
        self._arrived[decode_json(payload)["cents"]] = time.perf_counter()
        if len(self._arrived) == self.WARM_UP + SAMPLES:
            self._finished.set()

    @property
    def p99(self) -> float:
        numbers = range(self.WARM_UP, self.WARM_UP + SAMPLES)
        delays = [self._arrived[number] - self._committed[number] for number in numbers]
        return 1000 * statistics.quantiles(delays, n=100)[-1]


async def _write(engine: Engine, number: int) -> None:
    store = engine.store
    await store.mutate(store.program.mutations["bench.setPrice"], price(number), SELLER)


async def _our_backlog(
    postgres: Postgres, kind: ConnectorType, connectors: Mapping[str, Payload]
) -> float:
    async with postgres.database() as url:
        await harness.install(url, PRICES, connectors)
        async with harness.engine(url) as engine:
            pool = engine.store.db.pool
            # As the drain would have, had it been there before the backlog built up.
            await pool.execute("UPDATE memql.push_targets SET seeded = true")
            await harness.rate(BACKLOG, lambda number: _write(engine, number))
            await pool.execute("ANALYZE")
            started = time.perf_counter()
            async with draining(engine, kind):
                await until(lambda: pool.fetchval("SELECT NOT EXISTS (SELECT FROM memql.outbox)"))
                seconds = time.perf_counter() - started
            delivered = "SELECT count(*) FROM memql.outbox_closed WHERE status = 'delivered'"
            assert await pool.fetchval(delivered) == BACKLOG
    return BACKLOG / seconds


async def _peer_backlog(postgres: Postgres, handle: Handler) -> float:
    async with postgres.database() as url, _peer_queue(url) as queue:
        payloads: list[bytes | None] = [encode_json(price(number)) for number in range(BACKLOG)]
        await queue.enqueue(["erp"] * BACKLOG, payloads, [0] * BACKLOG)
        await queue.driver.execute("ANALYZE")
        started = time.perf_counter()
        async with _peer(url, handle):
            await until(
                lambda: queue.driver.fetch("SELECT WHERE NOT EXISTS (SELECT FROM pgqueuer)")
            )
            seconds = time.perf_counter() - started
        done = "SELECT count(*) FROM pgqueuer_log WHERE status = 'successful'"
        assert await queue.driver.fetch(done) == [{"count": BACKLOG}]
    return BACKLOG / seconds


@contextlib.asynccontextmanager
async def _peer_queue(url: str) -> AsyncIterator[Queries]:
    connection = await asyncpg.connect(url)
    queue = Queries(AsyncpgDriver(connection))
    await queue.install()
    yield queue
    await connection.close()


@contextlib.asynccontextmanager
async def _peer(url: str, handle: Handler) -> AsyncIterator[None]:
    async with asyncpg.create_pool(url, min_size=2) as pool, asyncio.TaskGroup() as tasks:
        manager = QueueManager(Queries(AsyncpgPoolDriver(pool)))

        @manager.entrypoint("erp")
        async def work(job: Job) -> None:
            await handle(job.payload or b"")

        tasks.create_task(manager.run(batch_size=PEER_BATCH))
        yield
        manager.shutdown.set()
