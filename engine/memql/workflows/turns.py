"""Shares the event loop between the bodies that compute without waiting, and everything else."""

import asyncio
import functools
import time
from typing import Final

SECONDS: Final = 0.005


class Turn:
    """Bodies that use up their turn queue for the next, so many cost other work no more than one.

    A body that waits for something of its own accord does not queue.
    """

    def __init__(self) -> None:
        self._ends: float | None = None

    async def share(self) -> None:
        loop = asyncio.get_running_loop()
        if self._ends is not None and time.monotonic() > self._ends:
            async with _queue(loop):
                await asyncio.sleep(0)
        if self._ends is None:
            self._ends = time.monotonic() + SECONDS
            loop.call_soon(self._end)  # which runs as soon as the body waits

    def _end(self) -> None:
        self._ends = None


@functools.lru_cache(maxsize=1)
def _queue(loop: asyncio.AbstractEventLoop) -> asyncio.Lock:
    return asyncio.Lock()
