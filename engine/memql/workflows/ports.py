"""What a body reaches outside the language."""

import traceback
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from memql.errors import Forbidden, Invalid
from memql.language.actors import RANKS, Actor
from memql.language.constructs import (
    Action,
    Automation,
    Builtin,
    EventTrigger,
    ScheduleTrigger,
    WriteTrigger,
)
from memql.language.program import Program
from memql.language.scope import Ambient, Scope
from memql.language.values import Payload, Value
from memql.store.authorization import admit_call

Executor: TypeAlias = Callable[[Payload, Actor], Awaitable[Value]]


class Perform(Protocol):
    """Carries out a capability. It never repeats an `operation` whose outcome is unreconciled."""

    async def __call__(
        self,
        capability: str,
        arguments: Payload,
        *,
        operation: str,
        actor: Actor,
        surface: str | None,
    ) -> Value: ...


@dataclass(frozen=True)
class Ports:
    executors: Mapping[str, Executor]
    perform: Perform | None

    async def builtin(self, builtin: Builtin, args: Payload, actor: Actor) -> Value:
        admit_call(builtin, actor)
        executor = self.executors.get(builtin.executor)
        if executor is None:
            raise Forbidden(
                "scope_required",
                f"{builtin.name} works only in a template that its native entry point runs",
            )
        builtin.args.validate(args)
        return await _native(executor(args, actor))

    async def action(
        self, action: Action, arguments: Payload, operation: str, actor: Actor, surface: str | None
    ) -> Value:
        if self.perform is None:
            raise Invalid("capability_unavailable", f"nothing here serves {action.capability}")
        work = self.perform(
            action.capability, arguments, operation=operation, actor=actor, surface=surface
        )
        return unwrapped(await _native(work))


async def _native(work: Awaitable[Value]) -> Value:
    """An OSError passes for a database outage, and is waited out. Only the driver's may."""
    try:
        return await work
    except OSError as error:
        modules = (
            frame.f_globals["__name__"] for frame, _ in traceback.walk_tb(error.__traceback__)
        )
        if any(module.startswith("asyncpg.") for module in modules):
            raise
        raise RuntimeError("a native operation did not handle an OSError") from error


def is_author(actor: Actor) -> bool:
    """Whether the actor is trusted with what an installed body may do."""
    return actor.rank >= RANKS["developer"]


def admit_by_hand(automation: Automation, actor: Actor) -> None:
    """Its arguments would pass for an event's, and it may publish, act, or cancel the real runs."""
    is_triggered = isinstance(automation.trigger, EventTrigger | ScheduleTrigger)
    if is_triggered and not is_author(actor):
        raise Forbidden(
            "role_required",
            f"{automation.name} has a trigger, so only a developer or an owner starts it by hand; "
            "for other callers, declare a @template",
        )


def admit_by_name(automation: Automation, args: Payload, actor: Actor) -> None:
    admit_call(automation, actor)
    if isinstance(automation.trigger, WriteTrigger):
        raise Invalid("automation_not_callable", f"{automation.name} runs only inside a write")
    automation.args.validate(args)


def capability_arguments(
    program: Program, action: Action, args: Payload, actor: Actor, ambient: Ambient
) -> Payload:
    admit_call(action, actor)
    action.args.validate(args)
    arguments = action.arguments(Scope(args, actor, ambient))
    program.capabilities[action.capability].args.validate(arguments)
    return arguments


def unwrapped(output: Value) -> Value:
    """An action gives the `result` of an `{ok, result}` envelope."""
    is_envelope = isinstance(output, dict) and output.get("ok") is True and "result" in output
    return output["result"] if is_envelope else output
