"""The one write path: a queue that callers share, and transactions for those that need one."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Sequence
from typing import Final, TypeAlias

from asyncpg import DeadlockDetectedError, LockNotAvailableError

from memql.errors import Unavailable
from memql.language.values import Row
from memql.store.batch import Batch, BeforeWrite
from memql.store.batching import Batcher, Waiting, answer, unanswered
from memql.store.database import Connection, Database, begin
from memql.store.fences import Fence, ProgramReplaced, check_fence
from memql.store.hints import Hints
from memql.store.novelty import Novelty
from memql.store.programs import Loaded, Programs
from memql.store.writes import Outcome, Write

MAX_WAITING: Final = 10_000
QUEUE_PATIENCE: Final = "200ms"
"""How long the queue waits for another transaction's lock, before it sets those writes aside."""
LOCKED_SECONDS: Final = 30

_Batch: TypeAlias = list[Waiting[Write, Row | None]]


class Transaction:
    """Writes that commit together with whatever else is done on `connection`, such as a cursor."""

    def __init__(
        self,
        connection: Connection,
        loaded: Loaded,
        before_write: BeforeWrite,
        fence: Fence | None,
        patience: str | None = None,
    ) -> None:
        self.connection = connection
        self.loaded = loaded
        self.topics: set[str] = set()
        """Hinted after the commit."""
        self._before_write = before_write
        self._fence = fence
        self._patience = patience

    async def write(self, writes: Sequence[Write]) -> list[Outcome]:
        """A write that loses a race keeps the row's lock, so it wins the second time."""
        outcomes, beaten = await self.attempt(writes)
        if beaten:
            again = await self.write([writes[position] for position in beaten])
            for position, outcome in zip(beaten, again, strict=True):
                outcomes[position] = outcome
        return outcomes

    async def attempt(
        self, writes: Sequence[Write], *, expect_new: bool = False
    ) -> tuple[list[Outcome], list[int]]:
        batch = Batch(self.connection, self.loaded, self._before_write, self._fence, self._patience)
        result = await batch.run(writes, expect_new=expect_new)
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
        self._novelty = Novelty()
        self._queue = Batcher(self._commit_or_set_aside)
        self._aside: dict[tuple[str, str], Batcher[Write, Row | None]] = {}
        """A queue for each row that may be locked. They take turns on one connection."""
        self._turns = asyncio.Lock()

    def submit(self, write: Write) -> asyncio.Future[Row | None]:
        if self._queue.waiting >= MAX_WAITING:
            raise Unavailable("overloaded", "too many writes are waiting; try again shortly")
        return self._queue.submit(write)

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
        """Waits for the writes that have been submitted, but for those of locked rows."""
        await self._queue.settle()

    async def _commit_or_set_aside(self, batch: _Batch) -> None:
        if self._aside:  # a row's writes stay in order
            self._aside = {row: queue for row, queue in self._aside.items() if queue.is_busy}
            self._set_aside([each for each in batch if _row_of(each[0]) in self._aside])
            batch = [each for each in batch if _row_of(each[0]) not in self._aside]
        try:
            await self._commit(batch)
        except LockNotAvailableError:
            self._set_aside(unanswered(batch))

    def _set_aside(self, batch: _Batch) -> None:
        for write, future in batch:
            self._aside.setdefault(_row_of(write), Batcher(self._outwait)).submit(write, future)

    async def _outwait(self, batch: _Batch) -> None:
        deadline = time.monotonic() + LOCKED_SECONDS
        while batch := unanswered(batch):
            with contextlib.suppress(LockNotAvailableError):
                async with self._turns:
                    if time.monotonic() > deadline:
                        break
                    await self._commit(batch)
        for write, future in batch:
            message = f"another transaction keeps this row of {write.concept} locked; try again"
            answer(future, Unavailable("row_locked", message))

    async def _commit(self, batch: _Batch) -> None:
        while batch := unanswered(batch):
            try:
                async with self._db.pool.acquire() as connection:
                    await self._attempt(connection, batch)
            except ProgramReplaced:
                await self._programs.refresh()
            except DeadlockDetectedError:
                continue

    async def _attempt(self, connection: Connection, batch: _Batch) -> None:
        """A single statement is its own transaction. Only the losers of a race need a real one."""
        loaded, writes = self._programs.current, [write for write, _ in batch]
        work = Transaction(connection, loaded, self._before_write, None, QUEUE_PATIENCE)
        outcomes, beaten = await work.attempt(writes, expect_new=self._novelty.expects(writes))
        self._finish(work, [(batch[n], each) for n, each in enumerate(outcomes) if n not in beaten])
        if beaten:
            async with begin(connection):
                outcomes = await work.write([writes[position] for position in beaten])
            self._finish(work, [(batch[n], each) for n, each in zip(beaten, outcomes, strict=True)])

    def _finish(
        self, work: Transaction, results: list[tuple[Waiting[Write, Row | None], Outcome]]
    ) -> None:
        self._hint(work)
        for (write, future), outcome in results:
            self._novelty.note(write, outcome)
            answer(future, outcome)

    def _hint(self, transaction: Transaction) -> None:
        for topic in transaction.topics:
            self._hints.send(topic)


def _row_of(write: Write) -> tuple[str, str]:
    return write.concept, write.id
