"""Keeps a queue's head quick to find while a long transaction stops vacuum from clearing it.

Every entry that was ever taken then stays in the index, and a scan from the start steps over them
all. So once such scans are slow they are rationed, and those between start near the last head.
"""

import contextlib
import time
from collections.abc import Iterable, Iterator
from typing import Final

QUICK_SECONDS: Final = 0.002
"""Whole scans that take less are not rationed."""
RATION: Final = 20
"""The pause after a slow one, in its own durations."""
LONGEST_PAUSE: Final = 5.0


class Floor:
    """An entry that is put back below the floor waits for the next whole scan. None is lost."""

    def __init__(self, lag: float) -> None:
        """The floor never passes an entry whose writer commits within `lag` seconds."""
        self._lag = lag
        self._floor: float = 0
        self._lowest: float = 0
        """Of the heads since the floor last rose. It is the next floor."""
        self._head: float = 0
        self._raise_at = self._whole_at = 0.0
        self._has_skipped = False

    @contextlib.contextmanager
    def scan(self) -> Iterator[float]:
        """Gives the position to scan from. Tell `saw` what was found before leaving."""
        started = time.monotonic()
        self._has_skipped = started < self._whole_at
        yield self._floor if self._has_skipped else 0
        ended = time.monotonic()
        if not self._has_skipped and ended - started > QUICK_SECONDS:
            self._whole_at = ended + min(RATION * (ended - started), LONGEST_PAUSE)
        if started >= self._raise_at:
            self._floor, self._lowest, self._raise_at = self._lowest, self._head, ended + self._lag

    def saw(self, positions: Iterable[float]) -> None:
        self._head = min(positions, default=self._head)
        self._lowest = min(self._lowest, self._head)
        self._floor = min(self._floor, self._head)

    def patience(self, seconds: float) -> float:
        """How long to wait for a hint after finding nothing: at most until the next whole scan."""
        if not self._has_skipped:
            return seconds
        return min(seconds, self._whole_at - time.monotonic())
