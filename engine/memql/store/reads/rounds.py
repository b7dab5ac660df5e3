"""Runs reads. Those of one quick statement that arrive together share a round trip."""

import asyncio
import time
from collections.abc import Sequence
from typing import Final, TypeAlias

from asyncpg import Record

from memql.errors import Unavailable
from memql.store.batching import Waiting, answer, unanswered
from memql.store.database import Database, is_outage

READ_SECONDS: Final = 60
SHARED_SECONDS: Final = 0.5
"""A shared round that takes longer has a slow read in it, and each is then run by itself."""
ROUND_SECONDS: Final = 0.03
"""What a shared round is sized to take. A statement that is slower than this never shares."""
MAX_ROUND: Final = 16
REMEMBERED_STATEMENTS: Final = 4096

_Round: TypeAlias = list[Waiting[Sequence[object], Record]]


class Rounds:
    def __init__(self, db: Database) -> None:
        self._pool = db.pool
        # However slow the reads, writes and leases still find a connection.
        self._connections = asyncio.Semaphore(max(1, db.pool.get_max_size() * 2 // 3))
        self._forming: dict[str, _Round] = {}
        self._sizes: dict[str, int] = {}
        self._running: set[asyncio.Task[None]] = set()

    def fetch(self, sql: str, parameters: Sequence[object]) -> asyncio.Future[Record]:
        """The statement gives exactly one record. Each read has a snapshot of its own."""
        reads = self._forming.get(sql)
        if reads is None or len(reads) >= self._sizes.get(sql, 1):
            reads = self._forming[sql] = []
            self._start(sql, reads)
        future = asyncio.get_running_loop().create_future()
        reads.append((parameters, future))
        return future

    def _start(self, sql: str, reads: _Round) -> None:
        task = asyncio.create_task(self._run(sql, reads))
        self._running.add(task)
        task.add_done_callback(self._running.discard)

    async def _run(self, sql: str, reads: _Round) -> None:
        async with self._connections:
            if self._forming.get(sql) is reads:
                del self._forming[sql]
            try:
                if reads := unanswered(reads):
                    await self._send(sql, reads)
            except Exception as error:
                self._sizes.pop(sql, None)
                if len(reads) > 1 and not is_outage(error):
                    for read in reads:
                        self._start(sql, [read])
                else:
                    for _, future in reads:
                        answer(future, error)

    async def _send(self, sql: str, reads: _Round) -> None:
        seconds = SHARED_SECONDS if len(reads) > 1 else READ_SECONDS
        async with self._pool.acquire() as connection:
            started = time.perf_counter()
            try:
                records = await connection.fetchmany(sql, [p for p, _ in reads], timeout=seconds)
            except TimeoutError:
                message = f"the read took over {seconds} s and was stopped; narrow its filter"
                raise Unavailable("read_timeout", message) from None
            each = (time.perf_counter() - started) / len(reads)
            for (_, future), record in zip(reads, records, strict=True):
                answer(future, record)
        if len(self._sizes) >= REMEMBERED_STATEMENTS:
            self._sizes.clear()
        self._sizes[sql] = min(MAX_ROUND, int(ROUND_SECONDS / each))
