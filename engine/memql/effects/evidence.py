"""Live evidence: that mutable state was lately seen to allow one operation. It is never stored."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Final

from memql.errors import Conflict

LIFETIME_SECONDS: Final = 60
"""No argument and no setting changes it."""


@dataclass(frozen=True, slots=True)
class Evidence:
    effect_id: str
    observed_at: float
    """On the monotonic clock, from before the first read: a slow look does not make it fresher."""
    observe: Callable[[], Awaitable[None]]

    def require(self, effect_id: str) -> float:
        """Call it just before each write. Gives the seconds for which it stays good."""
        if effect_id != self.effect_id:
            raise Conflict("evidence_mismatch", "that was observed for another operation")
        age = time.monotonic() - self.observed_at
        if not 0 <= age < LIFETIME_SECONDS:
            message = f"the checks before this write are over {LIFETIME_SECONDS} s old; try again"
            raise Conflict("evidence_expired", message)
        return LIFETIME_SECONDS - age

    async def renewed(self) -> "Evidence":
        """For an effect that writes for longer than evidence lasts: every check is made again."""
        if time.monotonic() - self.observed_at < LIFETIME_SECONDS / 2:
            return self
        return await gather(self.effect_id, self.observe)


async def gather(effect_id: str, observe: Callable[[], Awaitable[None]]) -> Evidence:
    evidence = Evidence(effect_id, time.monotonic(), observe)
    await observe()
    return evidence
