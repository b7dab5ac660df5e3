"""One goal in the hands of a planner: its journal, its budgets, its waits and its recovery.

Everything goes through the run's journal, so a successor replays it from the start and pays only
for what is new.
"""

import asyncio
import hashlib
import itertools
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Final, TypeVar

import msgspec

from memql.approvals.service import Approvals
from memql.approvals.subjects import Subject, Terms
from memql.effects.artifacts.store import Artifacts
from memql.effects.settings import Destination
from memql.errors import Forbidden, MemqlError
from memql.language import steps
from memql.language.actors import Actor
from memql.language.program import resolve
from memql.language.values import Payload, Value
from memql.models import budgets, tools
from memql.models.budgets import Ceilings
from memql.models.messages import M, Reply, Request
from memql.models.prompts import rendered
from memql.models.service import Models
from memql.spine import recovery
from memql.spine.catalog import Catalog
from memql.spine.goals import APPROVAL, Goal, elapsed_ms
from memql.spine.snapshot import NOTE, RECOVERY, Recipes
from memql.store import users
from memql.store.programs import Loaded
from memql.store.store import Store
from memql.workflows.context import CurrentStep
from memql.workflows.interpreter import Halt
from memql.workflows.journal import Interrupted, interrupts
from memql.workflows.ports import Executor, Perform
from memql.workflows.results import as_json

T = TypeVar("T")

LONGEST_NOTE: Final = 500
Operation = Callable[[Payload], Awaitable[Value]]


@dataclass(frozen=True)
class Services:
    store: Store
    models: Models
    approvals: Approvals
    catalog: Catalog
    artifacts: Artifacts
    perform: Perform
    destinations: Mapping[str, Destination]


class Execution:
    def __init__(
        self,
        services: Services,
        goal: Goal,
        loaded: Loaded,
        recipes: Recipes,
        step: CurrentStep,
        deadline: asyncio.Timeout,
    ) -> None:
        self.services = services
        self.store = services.store
        self.goal = goal
        self.asker = recipes.asker
        self.loaded = loaded
        self.recipes = recipes
        self.ceilings = Ceilings()
        self.reads_only = self.asker.read_only
        self.route = ""
        """That of the plan that is being carried out."""
        self.events = self.retries = 0
        self.has_changed = False
        self._verdict: tuple[MemqlError, recovery.Act] | None = None
        self._step = step
        self._deadline = deadline
        self._stage = ""
        self._taken: Counter[str] = Counter()

    def begin(self, stage: str) -> None:
        """Keys count from here, so no path through an earlier stage can shift them."""
        self._stage, self._taken = stage, Counter()

    async def lower(self, ceilings: Ceilings) -> None:
        async with self.store.db.pool.acquire() as connection:
            self.ceilings = await budgets.lower(connection, self.goal.run, ceilings)
        await self._reset_deadline()

    async def once(self, name: str, work: Callable[[], Awaitable[Value]]) -> Value:
        """The name is what the goal's progress shows."""
        return await self._step.substeps.once(self._key(name.split()[0]), name, work)

    async def record(self, name: str, value: Value) -> Value:
        """Gives what was recorded the first time."""
        return await self.once(name, partial(asyncio.sleep, 0, value))

    def scope(self, operations: Mapping[str, Operation]) -> dict[str, Executor]:
        """For a recipe, which no failure lets go on, whatever its `on error continue` says."""

        async def note(args: Payload) -> Value:
            return await self.record("note", args["text"][:LONGEST_NOTE])

        async def operate(operation: Operation, args: Payload, _: Actor) -> Value:
            try:
                self._spend_event()
                return await operation(args)
            except MemqlError as error:
                if interrupts(error):
                    raise Interrupted from error
                raise Halt(error.code, error.message, **error.details) from None

        return {name: partial(operate, one) for name, one in {NOTE: note, **operations}.items()}

    def request(self, prompt: str, facts: Payload, role: str = "user") -> Request:
        """A prompt is given those of the facts that it declares as fields."""
        found = resolve("prompt", self.recipes.program.prompts, prompt)
        facts = {"statement": self.goal.statement, "input": self.goal.input, **facts}
        content = rendered(found, found.args.pick(facts))
        return Request(prompt=found, messages=[{"role": role, "content": content}], for_goal=True)

    async def ask(self, request: Request, read: Callable[[Reply], T]) -> T:
        """`read` raises if the reply will not do, and the recovery recipe says what follows."""
        reply = Reply()

        async def send(request: Request, key: str) -> Value:
            await self._require_authority()
            return as_json(await self.services.models.send(request, self.asker, key))

        async def put(key: str, violation: MemqlError | None) -> T:
            nonlocal request, reply
            if violation:
                [told] = self.request("planner.mendReply", {"problem": violation.message}).messages
                request = request.after(reply, told["content"])
            work = partial(send, request, f"{self.goal.run}/{key}")
            recorded = await self._step.substeps.once(key, f"model {request.prompt.name}", work)
            reply = msgspec.convert(recorded, Reply)
            return read(reply)

        return await self._attempt("model", put, is_repeatable=True)

    async def ask_for(self, schema: type[M], prompt: str, facts: Payload) -> M:
        request = replace(self.request(prompt, facts), schema=schema.model_json_schema())
        return await self.ask(request, lambda reply: reply.as_model(schema))

    async def call(self, kind: steps.CallKind, target: str, args: Payload) -> Value:
        program = self.loaded.program
        changes = tools.changes_anything(program, program.by_kind[kind][target])
        # A body that fails half way has made its first writes, and would make them again.
        is_whole = kind == "mutation" or not changes
        self.has_changed |= not is_whole

        async def take(key: str, _: MemqlError | None) -> Value:
            await self._require_authority()
            return await self._step.substeps.call(key, kind, target, args)

        result = await self._attempt("call", take, is_repeatable=is_whole)
        self.has_changed |= changes
        return result

    async def act(self, name: str, effect: Callable[[str], Awaitable[Value]]) -> Value:
        """`effect` is given an identity that stays the same, so that trying again is safe."""

        async def work(operation: str) -> Value:
            await self._require_authority()
            return await effect(operation)

        async def take(key: str, _: MemqlError | None) -> Value:
            operation = f"{self._step.operation}.{key.partition('~')[0]}"
            return await self._step.substeps.once(key, name, partial(work, operation))

        return await self._attempt("effect", take, is_repeatable=True)

    async def confirm(self, summary: str, content: Payload) -> None:
        """Waits, off the clock, for the asker to agree to this one act. Raises if they do not."""
        goal, asker, approvals = self.goal, self.asker, self.services.approvals
        subject = Subject(
            *(APPROVAL, str(goal.id), {"goal": goal.statement, **content}, summary, asker.user_id),
            domains=asker.domains,
            is_private=goal.is_personal,
        )
        name = hashlib.sha256(self._key("confirmation").encode()).hexdigest()[:12]
        terms = Terms("reader", (asker.user_id,), True, name)
        terms = terms if goal.is_personal else Terms("owner", name=name)

        async def request() -> Value:
            return (await approvals.ask(subject, terms)).id

        async def wait() -> Value:
            self._deadline.reschedule(None)
            approval = await approvals.wait(approval_id)
            await self._reset_deadline()
            approval.require()
            return approval.decided_by

        approval_id = await self.once(f"ask {summary}", request)
        await self.once(f"approval {approval_id}", wait)

    async def wants_new_plan(self, error: MemqlError) -> bool:
        """After a plan has failed: at a call, which recovery has judged, or in its own text."""
        if self._verdict and self._verdict[0] is error:
            return self._verdict[1] == "replan" and not self.has_changed
        is_final = isinstance(error, Halt) or interrupts(error) or "approval" in error.details
        return not is_final and await self._recover(error, None) == "replan"

    def out_of_time(self) -> Halt:
        return budgets.exceeded("wallClockMs", f"the run may take {self.ceilings.wall_clock_ms:,}")

    async def _attempt(
        self,
        label: str,
        work: Callable[[str, MemqlError | None], Awaitable[T]],
        is_repeatable: bool,
    ) -> T:
        """Tries again for as long as the recovery recipe chooses to, and the budget allows."""
        key, violation, tries = self._key(label), None, itertools.count(1)
        attempt = key
        while True:
            self._spend_event()
            try:
                return await work(attempt, violation)
            except MemqlError as error:
                if isinstance(error, Halt) or interrupts(error):
                    raise
                act = await self._recover(error, is_repeatable)
                if act in ("fail", "replan"):
                    raise
                violation = error if act == "repair" else None
            attempt = f"{key}~{next(tries)}"

    async def _recover(self, error: MemqlError, is_repeatable: bool | None) -> recovery.Act:
        situation = recovery.Situation(
            error,
            self.route,
            self.retries,
            self.ceilings.max_retries,
            is_repeatable,
            can_replan=self.route in ("catalog", "authored") and not self.has_changed,
        )

        async def choose() -> Value:
            chosen = await self.recipes.run(RECOVERY, situation.facts(), {})
            return situation.allowed(chosen) | {"cause": error.message}

        choice = await self.once(f"recovery from {error.code}", choose)
        act: recovery.Act = choice["act"]
        if act == "ask":
            problem = {"code": error.code, "message": error.message}
            await self.confirm(f"Begin a step again after {error.code}", {"failure": problem})
        elif act != "fail":
            self.retries += 1
        self._verdict = error, act
        if seconds := choice.get("retrySeconds"):
            await self.once(f"pause of {seconds} s", partial(asyncio.sleep, seconds))
        return act

    def _key(self, label: str) -> str:
        self._taken[label] += 1
        return f"{self._stage}.{label}{self._taken[label]}"

    def _spend_event(self) -> None:
        if self.events >= self.ceilings.max_events:
            raise budgets.exceeded("maxEvents", f"the run has taken {self.events} steps")
        self.events += 1

    async def _reset_deadline(self) -> None:
        left = self.ceilings.wall_clock_ms - await elapsed_ms(self.store.db, self.goal)
        if left <= 0:
            raise self.out_of_time()
        self._deadline.reschedule(asyncio.get_running_loop().time() + left / 1000)

    async def _require_authority(self) -> None:
        try:
            if await users.as_of_now(self.store.db, self.asker) != self.asker:
                raise Forbidden("role_changed", f"{self.asker.user_id} now has a lower role")
        except Forbidden as error:
            raise Halt(error.code, error.message) from None
