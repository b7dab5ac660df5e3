"""Answers a batch with one remote call per item."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence
from typing import Final, TypeVar

from memql.sync.contract import ConnectorError, Outage

Item = TypeVar("Item")
Answer = TypeVar("Answer")

START_WITHIN: Final = 5.0
"""Seconds. Items still waiting by then are handed back, so that those begun have time to end."""
HEADROOM: Final = 2 * START_WITHIN
"""What a batch needs beyond the time limit of one call."""


async def answer_each(
    items: Sequence[Item], work: Callable[[Item], Awaitable[Answer]], width: int, seconds: float
) -> list[Answer | ConnectorError]:
    """Works on `width` items at a time, and returns in under `seconds`. An outage stops it."""
    clock = asyncio.get_running_loop().time
    last_start = clock() + START_WITHIN
    unanswered = ConnectorError(f"no answer within {seconds:g} s")
    answers: list[Answer | ConnectorError] = [unanswered] * len(items)
    waiting = enumerate(items)

    def hand_back(outage: Outage) -> None:
        for index, _ in waiting:
            answers[index] = outage

    async def worker() -> None:
        for index, item in waiting:
            try:
                answers[index] = await work(item)
            except ConnectorError as error:
                answers[index] = error
                if isinstance(error, Outage):
                    hand_back(error)
            if clock() > last_start:
                return

    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds - 1), asyncio.TaskGroup() as group:
            for _ in range(min(width, len(items)) - 1):
                group.create_task(worker())
            await worker()
    hand_back(Outage("the other system is answering slowly", retry_after=0))
    return answers
