"""Guesses when writes are to rows that do not exist yet. A wrong guess costs only time."""

from collections import Counter
from collections.abc import Iterable
from typing import Final

from memql.language.values import Row
from memql.store.writes import Outcome, Write

STREAK: Final = 200
"""A right guess saves one round trip and a wrong one adds four, so it takes this many in a row."""


class Novelty:
    def __init__(self) -> None:
        self._streaks: Counter[str] = Counter()

    def expects(self, writes: Iterable[Write]) -> bool:
        return all(self._streaks[write.concept] >= STREAK for write in writes)

    def note(self, write: Write, outcome: Outcome) -> None:
        if isinstance(outcome, Row) and outcome.version == 1:
            self._streaks[write.concept] += 1
        else:
            self._streaks.pop(write.concept, None)
