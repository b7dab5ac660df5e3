"""The one write path. Waiting writes share a commit, with no timer, and a bad one fails alone."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator, Sequence
from typing import Final, TypeAlias

from asyncpg import DeadlockDetectedError

from memql.errors import Unavailable
from memql.language.values import Row
from memql.store.batch import Batch, BeforeWrite
from memql.store.database import Connection, Database, begin, explain, is_outage
from memql.store.fences import Fence, ProgramReplaced, check_fence
from memql.store.hints import Hints
from memql.store.programs import Loaded, Programs
from memql.store.writes import Outcome, Write

MAX_BATCH: Final = 256
MAX_WAITING: Final = 10_000

_Waiting: TypeAlias = tuple[Write, "asyncio.Future[Row | None]"]


class Transaction:
    """Writes that commit together with whatever else is done on `connection`, such as a cursor."""

    def __init__(
        self, connection: Connection, loaded: Loaded, before_write: BeforeWrite, fence: Fence | None
    ) -> None:
        self.connection = connection
        self.loaded = loaded
        self.topics: set[str] = set()
        """Hinted after the commit."""
        self._before_write = before_write
        self._fence = fence

    async def write(self, writes: Sequence[Write]) -> list[Outcome]:
        """A write that loses a race keeps the row's lock, so it wins the second time."""
        outcomes, beaten = await self.attempt(writes)
        if beaten:
            again = await self.write([writes[position] for position in beaten])
            for position, outcome in zip(beaten, again, strict=True):
                outcomes[position] = outcome
        return outcomes

    async def attempt(self, writes: Sequence[Write]) -> tuple[list[Outcome], list[int]]:
        batch = Batch(self.connection, self.loaded, self._before_write, self._fence)
        result = await batch.run(writes)
        self.topics |= batch.topics
        return result


class Writer:
    def __init__(
        self, db: Database, programs: Programs, hints: Hints, before_write: BeforeWrite
    ) -> None:
        self._db = db
        self._programs = programs
        self._hints = hints
        self._before_write = before_write
        self._queue: deque[_Waiting] = deque()
        # Only one: much of a commit's cost is fixed, so a second would halve batches for no gain.
        self._working: asyncio.Task[None] | None = None

    def submit(self, write: Write) -> "asyncio.Future[Row | None]":
        if len(self._queue) >= MAX_WAITING:
            raise Unavailable("overloaded", "too many writes are waiting; try again shortly")
        future = asyncio.get_running_loop().create_future()
        self._queue.append((write, future))
        self._working = self._working or asyncio.create_task(self._work())
        return future

    @contextlib.asynccontextmanager
    async def transaction(self, fence: Fence | None) -> AsyncIterator[Transaction]:
        """Raises `ProgramReplaced`, having reloaded, or `LeaseLost`, before anything is done."""
        loaded = self._programs.current
        try:
            async with self._db.transaction() as connection:
                await check_fence(connection, loaded.digest, fence)
                transaction = Transaction(connection, loaded, self._before_write, fence)
                yield transaction
        except ProgramReplaced:
            await self._programs.refresh()
            raise
        self._hint(transaction)

    async def settle(self) -> None:
        """Waits for the writes that have been submitted."""
        if self._working:
            await self._working

    async def _work(self) -> None:
        queue = self._queue
        batch: list[_Waiting] = []
        try:
            while queue:
                try:
                    async with self._db.pool.acquire() as connection:
                        while queue:
                            batch = [queue.popleft() for _ in range(min(len(queue), MAX_BATCH))]
                            await self._commit(connection, batch)
                            await asyncio.sleep(0)  # lets the callers just answered join the next
                except Exception as error:
                    for _, future in (*batch, *queue):
                        _answer(future, explain(error))
                    queue.clear()
        finally:
            self._working = None

    async def _commit(self, connection: Connection, batch: list[_Waiting]) -> None:
        while batch := [waiting for waiting in batch if not waiting[1].done()]:
            try:
                await self._attempt(connection, batch)
            except ProgramReplaced:
                await self._programs.refresh()
            except DeadlockDetectedError:
                continue
            except Exception as error:
                if is_outage(error):
                    raise
                if len(batch) == 1:
                    _answer(batch[0][1], error)
                else:  # halving finds the write at fault, and keeps the others in order
                    await self._commit(connection, batch[: len(batch) // 2])
                    await self._commit(connection, batch[len(batch) // 2 :])

    async def _attempt(self, connection: Connection, batch: list[_Waiting]) -> None:
        """A single statement is its own transaction. Only the losers of a race need a real one."""
        work = Transaction(connection, self._programs.current, self._before_write, None)
        outcomes, beaten = await work.attempt([write for write, _ in batch])
        self._hint(work)
        for position, (_, future) in enumerate(batch):
            if position not in beaten:
                _answer(future, outcomes[position])
        if beaten:
            async with begin(connection):
                outcomes = await work.write([batch[position][0] for position in beaten])
            self._hint(work)
            for position, outcome in zip(beaten, outcomes, strict=True):
                _answer(batch[position][1], outcome)

    def _hint(self, transaction: Transaction) -> None:
        for topic in transaction.topics:
            self._hints.send(topic)


def _answer(future: "asyncio.Future[Row | None]", outcome: Row | Exception | None) -> None:
    if future.done():
        return
    if isinstance(outcome, Exception):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)
