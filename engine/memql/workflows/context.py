"""A native operation as a step of a run: what it can learn about that step, and its deadline."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from uuid import UUID, uuid4, uuid5

from memql.errors import Forbidden, Unavailable
from memql.language.actors import Actor
from memql.language.values import Value
from memql.workflows.substeps import Substeps


@dataclass(frozen=True, slots=True)
class CurrentStep:
    run: UUID
    operation: str
    """The same across retries and resumes."""
    is_personal: bool
    """Whether the run began in a user's own automation, and not in an installed bundle."""
    substeps: Substeps

    @property
    def outermost_run(self) -> UUID:
        return UUID(self.operation.partition("/")[0])


current_step: ContextVar[CurrentStep | None] = ContextVar("current_step", default=None)
in_recipe: ContextVar[bool] = ContextVar("in_recipe", default=False)
_deadline: ContextVar[asyncio.Timeout | None] = ContextVar("deadline", default=None)


async def as_step(
    step: CurrentStep, work: Callable[[], Awaitable[Value]], name: str, seconds: float
) -> Value:
    token = current_step.set(step)
    try:
        async with asyncio.timeout(seconds) as deadline:
            _deadline.set(deadline)
            return await work()
    except TimeoutError:
        if not deadline.expired():
            raise
        message = f"{name} did not finish within {seconds:g} seconds"
        raise Unavailable("step_timeout", message) from None
    finally:
        current_step.reset(token)
        _deadline.set(None)


def new_id() -> UUID:
    """An id for what a builtin makes. A step that is taken again gets the same one."""
    step = current_step.get()
    return uuid5(step.outermost_run, step.operation) if step else uuid4()


def lift_deadline() -> None:
    """For a step that runs a whole recipe, each of whose operations has a ceiling of its own."""
    if deadline := _deadline.get():
        deadline.reschedule(None)


def require_person(actor: Actor, act: str) -> None:
    """A run or a recipe is no person, even when it acts as one."""
    if actor.internal or actor.connector or current_step.get() or in_recipe.get():
        message = f"only a person may {act}, by calling this directly; no run or recipe can"
        raise Forbidden("person_required", message)
