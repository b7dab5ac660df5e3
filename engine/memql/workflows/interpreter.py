"""The one interpreter of bodies. By itself it only computes; a subclass says what a call does."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from dataclasses import dataclass
from typing import Any, Final

from memql.errors import Invalid, MemqlError
from memql.language import steps
from memql.language.actors import Actor
from memql.language.constructs import Automation, Logic
from memql.language.program import Program
from memql.language.scope import BUDGET, Ambient, Scope
from memql.language.values import MISSING, Payload, Value, as_plain, as_rows, is_absent
from memql.store.authorization import admit_call
from memql.workflows import preconditions
from memql.workflows.turns import Turn

MAX_STEPS: Final = 200_000
NODES_PER_STEP: Final = 1000
MAX_NESTING: Final = 100
NOBODY: Final = Actor("", "")


class Halt(Invalid):
    """A failure that neither `retry` nor `on error continue` gets past."""


class Budget:
    """Counts the calls, loop iterations and computing of a body and of all that it calls."""

    def __init__(self, steps: int = MAX_STEPS) -> None:
        self._limit = steps
        self._spent = 0

    def charge(self, scope: Scope) -> None:
        """Counts what the scope's last expression cost, once."""
        self._spent += (BUDGET - scope.budget) // NODES_PER_STEP
        scope.budget = BUDGET

    def spend(self) -> None:
        self._spent += 1
        if self._spent > self._limit:
            raise Halt(
                "step_limit_exceeded",
                f"a run may take {self._limit} steps (calls, loop iterations and heavy "
                "expressions); split the work up",
            )


@dataclass(slots=True)
class _Returned:
    value: Value


class Interpreter:
    """Each statement has a key, which is the same whenever the body takes the same path.

    `3[7].2~1` is the second statement for the seventh item of the third, on its first retry.
    """

    def __init__(
        self, program: Program, actor: Actor | None, ambient: Ambient, now: str, budget: Budget
    ) -> None:
        self.program = program
        self.budget = budget
        self._actor = actor
        self._ambient = ambient
        self._now = now
        self._turn = Turn()

    async def call(self, step: steps.Call, args: Payload, key: str) -> Value:
        if step.kind != "logic":
            raise Halt("engine_required", f"{step.kind} {step.target} needs a running engine")
        return await self.logic(self.program.logic[step.target], args, f"{key}.")

    async def publish(self, step: steps.Publish, payload: Payload, key: str) -> None:
        raise Halt("engine_required", "publish needs a running engine")

    async def decide(
        self, step: steps.For | steps.Parallel, key: str, race: Callable[[], Awaitable[Value]]
    ) -> Value:
        """Runs concurrent work, whose outcome depends on timing. A journal may already know it."""
        return await race()

    async def logic(self, logic: Logic, args: Payload, prefix: str = "") -> Value:
        admit_call(logic, self._actor or NOBODY)
        logic.args.validate(args)
        if prefix.count(".") > MAX_NESTING:
            raise Halt("call_depth_exceeded", f"{logic.name} is inside too many calls and blocks")
        returned = await self._block(logic.body, self.scope(args), prefix)
        return returned.value if returned else None

    async def automation(self, automation: Automation, scope: Scope, prefix: str = "") -> Value:
        preconditions.require(automation, scope)
        returned = await self._block(automation.body, scope, prefix)
        return returned.value if returned else None

    def scope(self, args: Payload, event: Value = MISSING, **names: Value) -> Scope:
        return Scope(args, self._actor, self._ambient, names, event, self._now)

    async def _block(self, block: steps.Block, scope: Scope, prefix: str) -> _Returned | None:
        for position, step in enumerate(block, 1):
            await self._turn.share()
            try:
                if returned := await self._step(step, scope, f"{prefix}{position}"):
                    return returned
            except MemqlError as error:
                error.details.setdefault("line", step.line)
                raise
            finally:
                self.budget.charge(scope)
        return None

    async def _step(self, step: steps.Step, scope: Scope, key: str) -> _Returned | None:
        try:
            match step:
                case steps.Call():
                    return await self._call(step, scope, key)
                case steps.Bind():
                    scope.names[step.name] = step.value(scope)
                case steps.If() | steps.Switch():
                    number, block = _chosen(step, scope)
                    return await self._block(block, scope, f"{key}.{number}.")
                case steps.For():
                    return await self._for(step, scope, key)
                case steps.Parallel():
                    await self._parallel(step, scope, key)
                case steps.Publish():
                    self.budget.spend()
                    await self.publish(step, step.payload(scope), key)
                case steps.SetField():
                    _set_field(scope.names["row"].payload, step.field, step.value(scope))
                case steps.Return():
                    value = step.value(scope) if step.value else None
                    return _Returned(None if value is MISSING else value)
        except MemqlError as error:
            # A loop's clause covers its iterations, not its source or its filter.
            if not (isinstance(step, steps.Call | steps.Parallel) and _passes(step, error)):
                raise
        return None

    async def _call(self, step: steps.Call, scope: Scope, key: str) -> _Returned | None:
        args = step.arguments(scope)
        for retry in range(step.retries + 1):
            self.budget.spend()
            try:
                result = await self.call(step, args, f"{key}~{retry}" if retry else key)
                break
            except MemqlError as error:
                if retry == step.retries or isinstance(error, Halt):
                    raise
            await self._turn.share()
        if step.binds:
            scope.names[step.binds] = as_rows(result)
        return _Returned(as_plain(result)) if step.returns else None

    async def _for(self, step: steps.For, scope: Scope, key: str) -> _Returned | None:
        items = deque(enumerate(step.source(scope), 1))

        async def work() -> _Returned | None:
            while items:
                number, item = items.popleft()
                self.budget.spend()
                inner = _inner(scope)
                inner.names[step.name] = item
                await self._turn.share()
                is_wanted = step.where is None or step.where(inner)
                self.budget.charge(inner)
                if not is_wanted:
                    continue
                try:
                    if returned := await self._block(step.body, inner, f"{key}[{number}]."):
                        return returned
                except MemqlError as error:
                    if not _passes(step, error):
                        items.clear()
                        raise
            return None

        if step.parallel == 1:
            return await work()
        await self.decide(step, key, lambda: _join(work() for _ in range(step.parallel)))
        return None

    async def _parallel(self, step: steps.Parallel, scope: Scope, key: str) -> None:
        blocks = dict(step.branches)
        bound: Payload = {}

        async def branch(label: str) -> str:
            inner = _inner(scope)
            await self._block(blocks[label], inner, f"{key}.{label}.")
            bound[label] = {
                name: value
                for name, value in inner.names.items()
                if name not in scope.names and value is not MISSING
            }
            return label

        winner = await self.decide(step, key, lambda: _join(map(branch, blocks), step.wait_any))
        if step.binds:
            labels = [winner] if step.wait_any else list(blocks)
            for label in labels:
                if label not in bound:  # the outcome was on record, and so are the branch's calls
                    await branch(label)
            scope.names[step.binds] = {label: bound[label] for label in labels}


async def _join(work: Iterable[Coroutine[Any, Any, Value]], first_wins: bool = False) -> Value:
    """Ends at the first failure or, if `first_wins`, the first success. Nothing is left running."""
    tasks = [asyncio.create_task(one) for one in work]
    try:
        for remaining, ended in zip(
            reversed(range(len(tasks))), asyncio.as_completed(tasks), strict=True
        ):
            try:
                result = await ended
            except MemqlError as error:
                if not (first_wins and remaining) or isinstance(error, Halt):
                    raise
            else:
                if first_wins:
                    return result
        return None
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _chosen(step: steps.If | steps.Switch, scope: Scope) -> tuple[int, steps.Block]:
    if isinstance(step, steps.If):
        for number, (holds, block) in enumerate(step.branches, 1):
            if holds(scope):
                return number, block
        return 0, step.otherwise
    subject = step.subject(scope)
    for number, (matches, block) in enumerate(step.cases, 1):
        if matches(subject):
            return number, block
    return 0, step.default


def _passes(step: steps.Call | steps.For | steps.Parallel, error: MemqlError) -> bool:
    return step.continues and not isinstance(error, Halt)


def _inner(scope: Scope) -> Scope:
    return Scope(scope.args, scope.actor, scope.ambient, dict(scope.names), scope.event, scope.now)


def _set_field(payload: Payload, field: str, value: Value) -> None:
    if is_absent(value):
        payload.pop(field, None)
    else:
        payload[field] = as_plain(value)
