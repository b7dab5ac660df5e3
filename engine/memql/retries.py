"""Tries again what failed only because something we depend on was away."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from memql.errors import Unavailable

T = TypeVar("T")


async def retrying(work: Callable[[], Awaitable[T]], pauses: Iterable[float]) -> T:
    """One try, and another after each pause, in seconds. The last failure is raised."""
    for pause in pauses:
        with contextlib.suppress(Unavailable):
            return await work()
        await asyncio.sleep(pause)
    return await work()
