"""A native operation as a step of a run: what it can learn about that step, and its deadline."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from uuid import UUID

from memql.errors import Unavailable
from memql.language.values import Value


@dataclass(frozen=True, slots=True)
class CurrentStep:
    run: UUID
    operation: str
    """The same across retries and resumes."""
    is_personal: bool
    """Whether the run began in a user's own automation, and not in an installed bundle."""


current_step: ContextVar[CurrentStep | None] = ContextVar("current_step", default=None)


async def as_step(
    step: CurrentStep, work: Callable[[], Awaitable[Value]], name: str, seconds: float
) -> Value:
    token = current_step.set(step)
    try:
        async with asyncio.timeout(seconds) as deadline:
            return await work()
    except TimeoutError:
        if not deadline.expired():
            raise
        message = f"{name} did not finish within {seconds:g} seconds"
        raise Unavailable("step_timeout", message) from None
    finally:
        current_step.reset(token)
