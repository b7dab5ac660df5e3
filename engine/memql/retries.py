"""Tries again what failed only because something we depend on was away."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from email.utils import parsedate_to_datetime
from typing import Final, TypeVar

from memql.errors import Unavailable

T = TypeVar("T")

LONGEST_WAIT: Final = 3600


async def retrying(work: Callable[[], Awaitable[T]], pauses: Iterable[float]) -> T:
    """One try, and another after each pause, in seconds. The last failure is raised."""
    for pause in pauses:
        with contextlib.suppress(Unavailable):
            return await work()
        await asyncio.sleep(pause)
    return await work()


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a server has asked us to wait, as a number or as a date."""
    header = headers.get("Retry-After", "")
    try:
        date = not header[:1].isdigit() and parsedate_to_datetime(header)
        seconds = date.timestamp() - time.time() if date else float(header)
    except (ValueError, OverflowError):
        return None
    return min(max(seconds, 0), LONGEST_WAIT)
