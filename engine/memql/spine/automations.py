"""An automation that a model wrote, or that the catalog holds. It can do what its asker can."""

import asyncio
import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Final

from memql.errors import Forbidden, Invalid, MemqlError
from memql.language import steps
from memql.language.actors import Actor
from memql.language.constructs import Automation, Builtin, Construct, Mode
from memql.language.program import Program, find, per_program
from memql.language.values import Payload, Value, format_instant
from memql.models import tools
from memql.models.service import AI
from memql.spine.execution import Execution
from memql.spine.plans import Plan
from memql.store.programs import Loaded
from memql.workflows import personal, results
from memql.workflows.call_graph import call_graph, calls, statements
from memql.workflows.interpreter import Budget, Interpreter

KINDS: Final = ("query", "mutation", "logic", "automation", "builtin")


async def admitted(loaded: Loaded, plan: Plan, actor: Actor, reads_only: bool) -> Automation:
    """Raises unless the actor could have made each of its calls by hand."""
    program = loaded.program
    if plan.template:
        automation = find("template", program.automations, plan.template)
        if not automation.template:
            raise Invalid("automation_source_invalid", f"{automation.name} is not a @template")
        called: list[Construct] = [automation]
    else:
        automation = await asyncio.to_thread(_checker(loaded), plan.source or "")
        called = [_target(program, call) for call in calls(automation.body)]
    for construct in called:
        admit(program, construct, actor, reads_only)
    return automation


def admit(program: Program, construct: Construct, actor: Actor, reads_only: bool) -> None:
    is_ai = isinstance(construct, Builtin) and construct.executor == AI
    if not is_ai and (construct.origin == "core" or isinstance(construct, Builtin)):
        message = f"a goal calls the bundles' constructs and `ai`, so not {construct.name}"
        raise Forbidden("call_forbidden", message)
    tools.admit_direct(construct, actor)
    if reads_only and tools.changes_anything(program, construct):
        message = f"this goal may only read, and {construct.name} makes changes"
        raise Forbidden("goal_read_only", message)


async def carry_out(execution: Execution, plan: Plan) -> Value:
    automation = await admitted(execution.loaded, plan, execution.asker, execution.reads_only)
    if plan.template:
        return await _call(execution, "automation", automation.name, plan.args)
    automation.args.validate(plan.args)
    body = _Body(execution)
    return await body.automation(automation, body.scope(plan.args))


async def changes_anything(execution: Execution, plan: Plan) -> bool:
    automation = await admitted(execution.loaded, plan, execution.asker, execution.reads_only)
    return tools.changes_anything(execution.loaded.program, automation)


class _Body(Interpreter):
    """Like a client, it sees neither secrets nor `@internal` fields."""

    def __init__(self, execution: Execution) -> None:
        ambient = replace(execution.store.ambient, secrets={})
        now = format_instant(execution.goal.created_at)
        super().__init__(execution.loaded.program, execution.asker, ambient, now, Budget())
        self._execution = execution

    async def call(self, step: steps.Call, args: Payload, key: str) -> Value:
        result = await _call(self._execution, step.kind, step.target, args)
        return results.without_internals(self._execution.store.program.concepts, result)


async def _call(execution: Execution, kind: steps.CallKind, target: str, args: Payload) -> Value:
    """Going round a destructive tool, to what it would have called, waits for a person too."""
    program = execution.loaded.program
    guarded = {tools.target_of(program, t) for t in program.tools.values() if tools.is_guarded(t)}
    if guarded & call_graph(program, program.by_kind[kind][target]).keys():
        await execution.confirm(f"Call the {kind} {target}", {kind: target, "arguments": args})
    return await execution.call(kind, target, args)


@per_program
def _checker(loaded: Loaded) -> Callable[[str], Automation]:
    return functools.lru_cache(maxsize=256)(functools.partial(_checked, loaded))


def _checked(loaded: Loaded, source: str) -> Automation:
    _, automation = personal.checked_automation(loaded, "goal", source)
    is_plain = automation.mode == Mode() and not (automation.journal or automation.disabled)
    if not (automation.template and is_plain and automation.roles is None):
        raise _refused("write @template above it, and no trigger, mode, journal or gate")
    for step in statements(automation.body):
        if isinstance(step, steps.Publish):
            raise _refused(f"line {step.line}: a goal cannot publish")
        if isinstance(step, steps.Parallel) or (isinstance(step, steps.For) and step.parallel > 1):
            raise _refused(f"line {step.line}: a goal takes one step at a time, so no `parallel`")
    return automation


def _target(program: Program, call: steps.Call) -> Construct:
    if call.kind not in KINDS or call.target not in program.by_kind[call.kind]:
        raise _refused(f"line {call.line}: a goal calls neither an action nor itself")
    return program.by_kind[call.kind][call.target]


def _refused(message: str) -> MemqlError:
    return Invalid("automation_source_invalid", message)
