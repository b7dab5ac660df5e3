"""Group commit: work that is waiting shares a statement, with no timer. A bad item fails alone."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Final, Generic, TypeAlias, TypeVar

from memql.store.database import explain, is_outage

T = TypeVar("T")
R = TypeVar("R")

MAX_BATCH: Final = 256

Waiting: TypeAlias = tuple[T, asyncio.Future[R]]


class Batcher(Generic[T, R]):
    """One batch at a time: much of a commit's cost is fixed, so a second would only halve them."""

    def __init__(self, attempt: Callable[[list[Waiting[T, R]]], Awaitable[None]]) -> None:
        """`attempt` sees to it that each item is answered. Those that it raises on are retried."""
        self._attempt = attempt
        self._queue: deque[Waiting[T, R]] = deque()
        self._working: asyncio.Task[None] | None = None

    @property
    def waiting(self) -> int:
        return len(self._queue)

    @property
    def is_busy(self) -> bool:
        return self._working is not None

    def submit(self, item: T, future: asyncio.Future[R] | None = None) -> asyncio.Future[R]:
        future = future or asyncio.get_running_loop().create_future()
        self._queue.append((item, future))
        self._working = self._working or asyncio.create_task(self._work())
        return future

    async def settle(self) -> None:
        """Waits for what has been submitted."""
        if self._working:
            await self._working

    async def _work(self) -> None:
        queue = self._queue
        try:
            while queue:
                batch = [queue.popleft() for _ in range(min(len(queue), MAX_BATCH))]
                try:
                    await self._commit(batch)
                except Exception as outage:
                    for _, future in (*batch, *queue):
                        answer(future, explain(outage))
                    queue.clear()
        finally:
            self._working = None

    async def _commit(self, batch: list[Waiting[T, R]]) -> None:
        if not (batch := unanswered(batch)):
            return
        try:
            await self._attempt(batch)
        except Exception as error:
            if is_outage(error):
                raise
            if len(batch) == 1:
                answer(batch[0][1], error)
            else:  # halving finds the item at fault, and keeps the others in order
                await self._commit(batch[: len(batch) // 2])
                await self._commit(batch[len(batch) // 2 :])


def unanswered(batch: list[Waiting[T, R]]) -> list[Waiting[T, R]]:
    return [waiting for waiting in batch if not waiting[1].done()]


def answer(future: asyncio.Future[R], outcome: R | Exception) -> None:
    if future.done():
        return
    if isinstance(outcome, Exception):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)
