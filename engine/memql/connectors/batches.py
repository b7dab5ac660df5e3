"""Ways to answer each item of a batch, within the time that the runtime allows."""

import asyncio
import contextlib
import itertools
from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from typing import Final, TypeVar

from memql.sync.contract import ConnectorError, Outage, Permanent

Item = TypeVar("Item")
Answer = TypeVar("Answer")

START_WITHIN: Final = 5.0
"""Seconds. Items still waiting by then are handed back, so that those begun have time to end."""
HEADROOM: Final = 2 * START_WITHIN
"""What a batch needs beyond the time limit of one call."""


class ItemFault(ConnectorError):
    """Caused by some item of a batch, as a `Permanent` is, but worth another try."""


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


async def by_group(
    items: Sequence[Item],
    key: Callable[[Item], Hashable],
    work: Callable[[Sequence[Item]], Awaitable[Sequence[Answer | ConnectorError]]],
    width: int,
    seconds: float,
) -> list[Answer | ConnectorError]:
    """Like `answer_each`, where the items that share a key are worked on together."""
    keys = [key(item) for item in items]
    groups: dict[Hashable, list[Item]] = {}
    for own, item in zip(keys, items, strict=True):
        groups.setdefault(own, []).append(item)
    results = await answer_each(list(groups.values()), work, width, seconds)
    answers: dict[Hashable, Iterator[Answer | ConnectorError]] = {
        own: itertools.repeat(result) if isinstance(result, ConnectorError) else iter(result)
        for own, result in zip(groups, results, strict=True)
    }
    return [next(answers[own]) for own in keys]


async def by_halves(
    items: Sequence[Item], work: Callable[[Sequence[Item]], Awaitable[Sequence[Answer]]]
) -> list[Answer | ConnectorError]:
    """Halves a batch that is refused for its content, until the item at fault stands alone."""
    try:
        return list(await work(items))
    except ConnectorError as error:
        if len(items) == 1 or not isinstance(error, Permanent | ItemFault):
            return [error] * len(items)
    half = len(items) // 2
    return await by_halves(items[:half], work) + await by_halves(items[half:], work)
