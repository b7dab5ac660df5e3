"""Carries out one run against its journal: a step that is on record is not taken again."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Final, Literal

from memql.errors import Conflict, MemqlError
from memql.language import steps
from memql.language.constructs import Automation, Logic
from memql.language.program import Program
from memql.language.validation import storable
from memql.language.values import Payload, Row, Value, as_plain, current_instant, format_instant
from memql.store import events
from memql.store.reads import Reads
from memql.store.store import Store
from memql.store.writes import Checkpoint
from memql.workflows import modes, preconditions, results
from memql.workflows.call_graph import calls
from memql.workflows.context import CurrentStep, as_step
from memql.workflows.interpreter import Budget, Halt, Interpreter
from memql.workflows.journal import Interrupted, Journal, Log, interrupts
from memql.workflows.ports import Ports, admit_by_name, capability_arguments
from memql.workflows.runs import Cause, Ending, Failure, Run, Step, own_name
from memql.workflows.settings import AutomationSettings
from memql.workflows.substeps import Substeps

MAX_CALL_DEPTH: Final = 32
_RETRY: Final = re.compile(r"~\d+")


@dataclass(frozen=True)
class Services:
    store: Store
    reads: Reads
    ports: Ports
    journal: Journal
    settings: AutomationSettings
    run_child: Callable[["Execution"], Awaitable[Ending | None]]


class Execution(Interpreter):
    def __init__(
        self,
        services: Services,
        program: Program,
        log: Log,
        parent: "tuple[Execution, str] | None" = None,
    ) -> None:
        """A child is given its caller, and the key of the calling step."""
        self.run = run = log.run
        self._services = services
        self._log = log
        self._entry = entry = run.entry(program)
        self._cause = run.cause or Cause(run.id, [run.name])
        self._children = {
            key: run.child_id(key)
            for key, step in log.recorded.items()
            if step.kind == "automation" and step.status == "running"
        }
        """Those that have not ended, by the key of the calling step."""
        self._is_strict = isinstance(entry, Automation) and entry.journal == "required"
        self._has_acted = bool(log.recorded)
        self._identity = str(run.id)
        self._lineage: tuple[str, ...] = (run.name,)
        budget = Budget(services.settings.max_steps)
        if parent:
            caller, key = parent
            budget, self._identity = caller.budget, caller._operation(key)
            self._lineage = (*caller._lineage, run.name)
            self._is_strict |= caller._is_strict
        ambient = services.store.ambient
        self._users_own: set[steps.Step] = set()
        """The calls in a user's own text, which reads neither secrets nor `@internal` fields."""
        if entry and run.source and not parent:
            ambient = replace(ambient, secrets={})
            self._users_own = set(calls(entry.body))
        super().__init__(program, run.actor, ambient, format_instant(run.started_at), budget)

    async def carry_out(self) -> Ending | None:
        """None if the run was ended before it started, which its row then explains."""
        run, log, entry, store = self.run, self._log, self._entry, self._services.store
        assert entry is not None
        await self._flush_if(self._is_strict)
        if isinstance(entry, Automation) and run.status != "running":
            await log.flush()
            if not await modes.take_turn(store, run, entry.mode):
                return None
        ending = await self._attempt(entry)
        if self._is_traceless(entry, ending):
            await self._services.journal.forget(run)
        elif self._is_kept:
            log.noted.ending = ending
            await log.flush()
        if isinstance(entry, Automation) and entry.mode.name == "queued":
            store.hints.send(modes.TOPIC)
        return ending

    async def call(self, step: steps.Call, args: Payload, key: str) -> Value:
        result = await self._once(step, args, key)
        if self._users_own and step in self._users_own:
            return results.without_internals(self._services.store.program.concepts, result)
        return result

    async def publish(self, step: steps.Publish, payload: Payload, key: str) -> None:
        if key not in self._log.recorded:
            storable(payload, "payload")
            self._has_acted = True
            self._log.note(Step(self.run.id, key, step.line, "publish", step.topic, "succeeded"))
            self._emit(step.topic, payload)
            await self._log.flush()

    async def decide(
        self, step: steps.For | steps.Parallel, key: str, race: Callable[[], Awaitable[Value]]
    ) -> Value:
        outcome = self._log.recorded.get(key)
        if outcome is None:
            outcome = Step(self.run.id, key, step.line, "parallel", "", "succeeded")
            try:
                outcome.result = await race()
            except MemqlError as error:
                outcome.status, outcome.error = "failed", Failure.of(error)
            for caller in [k for k in self._children if k.startswith((f"{key}.", f"{key}["))]:
                reason = Conflict("run_cancelled", "the branch that called this run was stopped")
                await self._services.journal.stop(self._children.pop(caller), "cancelled", reason)
            self._log.note(outcome)
        if outcome.error:
            raise outcome.error.error()
        return outcome.result

    async def _attempt(self, entry: Automation | Logic) -> Ending:
        run, args = self.run, self.run.args or {}
        try:
            if isinstance(entry, Logic):
                result = await self.logic(entry, args)
            else:
                result = await self.automation(entry, self.scope(args, self._event()))
            if self._is_kept:
                storable(result, "result")
        except preconditions.Missed as missed:
            self._emit(
                preconditions.TOPIC, missed.account(own_name(run.name), run.id, self._event())
            )
            return Ending(run.id, "skipped", error=Failure.of(missed))
        except MemqlError as error:
            return Ending(run.id, "failed", error=Failure.of(error))
        return Ending(run.id, "succeeded", result)

    async def _once(self, step: steps.Call, args: Payload, key: str) -> Value:
        known = self._log.recorded.get(key)
        if known and known.error:
            raise known.error.error()
        if known and known.status == "succeeded" and step.kind != "logic":
            return results.replayed(self.program, step, known.result)
        try:
            return await self._take(step, args, key)
        except MemqlError as error:
            if interrupts(error):
                raise Interrupted from error
            self._note(step, key, "failed", error=error)
            await self._flush_if(self._is_strict or step.kind in ("builtin", "action"))
            raise

    async def _take(self, step: steps.Call, args: Payload, key: str) -> Value:
        services, actor = self._services, self.run.actor
        if step.kind == "mutation":
            return await self._mutate(step, args, key)
        if step.kind == "logic":
            result = await super().call(step, args, key)
            self._note(step, key, "succeeded")
            return result
        if step.kind == "query":
            result = await services.reads.value(self.program.queries[step.target], args, actor)
            self._note(step, key, "succeeded", result if results.is_used(step) else None)
            await self._flush_if(self._is_strict)
            return result
        self._has_acted |= step.kind != "builtin"
        outside = self._call_child if step.kind == "automation" else self._call_native
        result = as_plain(await outside(step, args, key))
        storable(result, "result")
        result = results.as_json(result)
        self._note(step, key, "succeeded", result)
        await self._flush_if(True)
        return result

    async def _mutate(self, step: steps.Call, args: Payload, key: str) -> Value:
        run, is_used = self.run, results.is_used(step)
        self._has_acted = True
        await self._log.flush()
        row = await self._services.store.mutate(
            self.program.mutations[step.target],
            args,
            run.actor,
            cause=self._cause,
            checkpoint=Checkpoint(run.id, run.term, key, step.line, step.target, is_used),
        )
        return Row(**results.as_json(row)) if is_used else None

    async def _call_native(self, step: steps.Call, args: Payload, key: str) -> Value:
        run, program, ports = self.run, self.program, self._services.ports
        operation, seconds = self._operation(key), self._services.settings.step_seconds
        if step.kind == "action":
            action, ambient = program.actions[step.target], self._services.store.ambient
            arguments = capability_arguments(program, action, args, run.actor, ambient)
            work = partial(ports.action, action, arguments, operation, run.actor, step.surface)
        else:
            work = partial(ports.builtin, program.builtins[step.target], args, run.actor)
        self._note(step, key, "running")
        await self._flush_if(True)
        substeps = Substeps(
            program, self._lineage, self._cause, self._log, self._once, key, step.line
        )
        current = CurrentStep(run.id, operation, run.source is not None, substeps)
        return await as_step(current, work, f"{step.kind} {step.target}", seconds)

    async def _call_child(self, step: steps.Call, args: Payload, key: str) -> Value:
        journal, automation = self._services.journal, self.program.automations[step.target]
        child = await journal.run(self._children[key]) if key in self._children else None
        if child is None:
            if automation.name in self._lineage and automation.mode.name in ("queued", "restart"):
                return None  # it would wait for, or cancel, a run that is waiting for it
            child = self._new_child(automation, args, key)
            self._children[key] = child.id
            self._log.noted.opened.append(child)
            self._note(step, key, "running")
            await self._log.flush()
            log = Log(journal, child, is_open=True)
        else:
            log = await journal.log(child)
        if child.finished_at:
            ending = child.ending()
        else:
            # A child shares its caller's term, so that a caller who lost the run cannot act in it.
            child.term, child.args = self.run.term, args
            execution = Execution(self._services, self.program, log, (self, key))
            ending = await self._services.run_child(execution)
        if ending is None:
            raise Interrupted
        del self._children[key]
        if ending.status == "skipped" and ending.error and ending.error.code == modes.SKIPPED:
            return None
        return ending.value()

    def _new_child(self, automation: Automation, args: Payload, key: str) -> Run:
        admit_by_name(automation, args, self.run.actor)
        if len(self._lineage) >= MAX_CALL_DEPTH:
            raise Halt("call_depth_exceeded", f"automations call each other {MAX_CALL_DEPTH} deep")
        child = self.run.child(automation.name, key, self._cause)
        child.define(self.program, automation)
        return child

    def _is_traceless(self, entry: Automation | Logic, ending: Ending) -> bool:
        is_lazy = isinstance(entry, Automation) and entry.journal == "onWrite"
        return is_lazy and self.run.trigger == "event" and not (self._has_acted or ending.error)

    def _operation(self, key: str) -> str:
        """Leaves retries out, so retrying a caller cannot repeat an effect under a new name."""
        return f"{self._identity}/{_RETRY.sub('', key)}"

    def _event(self) -> Payload:
        run = self.run
        return run.event or events.event("call", "", run.args or {}, run.actor.user_id, self._now)

    def _emit(self, topic: str, payload: Payload) -> None:
        now = current_instant()
        event = events.event("message", topic, payload, self.run.actor.user_id, now)
        self._log.noted.events += events.addressed(self._services.store.program, event, self._cause)

    def _note(
        self,
        step: steps.Call,
        key: str,
        status: Literal["running", "succeeded", "failed"],
        result: Value = None,
        error: MemqlError | None = None,
    ) -> None:
        failure = Failure.of(error) if error else None
        self._log.note(
            Step(self.run.id, key, step.line, step.kind, step.target, status, result, failure)
        )

    async def _flush_if(self, wanted: bool) -> None:
        if wanted and self._is_kept:
            await self._log.flush()

    @property
    def _is_kept(self) -> bool:
        """A logic that was called directly has no run until it writes."""
        return self._log.is_open or self.run.kind == "automation"
