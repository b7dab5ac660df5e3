"""Finds the item at fault in a batch that was refused as a whole."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from memql.sync.contract import ConnectorError, Permanent

Item = TypeVar("Item")
Answer = TypeVar("Answer")


class ItemFault(ConnectorError):
    """Caused by some item of a batch, as a `Permanent` is, but worth another try."""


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
