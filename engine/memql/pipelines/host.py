"""The four operations that a workflow composes, bound to one run. It can reach no other."""

import asyncio
from collections import defaultdict
from itertools import groupby
from typing import Final

from memql.errors import Invalid, MemqlError
from memql.language.actors import Actor
from memql.language.scope import Ambient
from memql.language.values import Payload, Value
from memql.pipelines import templates
from memql.pipelines.journal import Journal
from memql.pipelines.notifications.notices import write_notice
from memql.pipelines.ports import Notify, Report
from memql.pipelines.records import StepRecord
from memql.pipelines.steps import STAGE_BLOCKED, Outcome, Step
from memql.pipelines.templates import Pinned

MAX_RUNNING: Final = 32
"""Steps of one run at once, however many its workflow asks for."""


class Host:
    def __init__(
        self, journal: Journal, pinned: Pinned, ambient: Ambient, report: Report, notify: Notify
    ) -> None:
        self._journal = journal
        self._pinned = pinned
        self._ambient = ambient
        self._report = report
        self._notify = notify
        self._room = asyncio.Semaphore(MAX_RUNNING)
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def run(self) -> None:
        """From the top, for a successor too: each step that has a receipt answers with it."""
        operations = {
            templates.EXECUTE: self._execute,
            templates.REPORT: self._report_progress,
            templates.FACTS: self._facts,
            templates.SKIP: self._skip,
        }
        await self._pinned.workflow.run({"stages": self._stages()}, self._ambient, operations)

    def _stages(self) -> list[Payload]:
        steps = (record.step for record in self._journal.run.steps)
        stages: dict[str, Payload] = {}
        for name, (first, *others) in groupby(steps, lambda step: step.stage):
            reached = set(first.needs).union(*(stages[need]["dependsOn"] for need in first.needs))
            stages[name] = {
                "name": name,
                "stageIndex": first.stage_index,
                "needs": first.needs,
                "dependsOn": [earlier for earlier in stages if earlier in reached],
                "steps": [_described(step) for step in (first, *others)],
            }
        return list(stages.values())

    async def _execute(self, args: Payload, _: Actor) -> Value:
        step = self._record(args["stepKey"]).step
        async with self._turns[step.key]:
            if self._record(step.key).outcome is None:
                async with self._room:
                    await self._carry_out(step)
        return {"status": self._record(step.key).status}

    async def _carry_out(self, step: Step) -> None:
        await self._journal.intend(step.key)
        if step.kind == "notify" and self._record(step.key).outcome is None:
            await self._journal.record(step.key, await self._deliver(step))
        await self._journal.until(lambda _: self._record(step.key).outcome)

    async def _deliver(self, step: Step) -> Outcome:
        run, previous_failed = self._journal.run, await self._journal.previous_failed()
        try:
            notice = await write_notice(run, step, previous_failed, self._pinned, self._ambient)
            return await self._notify(run, step, notice)
        except MemqlError as error:
            return Outcome.of_error(error)

    async def _report_progress(self, _: Payload, __: Actor) -> Value:
        if not self._journal.run.is_stopped:
            await self._report(self._journal.run)

    async def _facts(self, _: Payload, __: Actor) -> Value:
        run = self._journal.run
        steps = [
            _described(record.step)
            | {"stage": record.step.stage, "stageIndex": record.step.stage_index}
            | {"status": record.status}
            for record in run.steps
        ]
        return {"stopped": run.is_stopped, "steps": steps}

    async def _skip(self, args: Payload, _: Actor) -> Value:
        key, reason = self._record(args["stepKey"]).step.key, args["reason"].strip()[:500]
        if args["code"] != STAGE_BLOCKED or not reason:
            message = f"a workflow may skip a step only as {STAGE_BLOCKED}, and with a reason"
            raise Invalid("pipeline_skip_refused", message)
        if self._record(key).status == "pending":
            async with self._turns[key]:
                if self._record(key).status == "pending":
                    blocked = Outcome(status="skipped", code=STAGE_BLOCKED, message=reason)
                    await self._journal.skip([key], blocked)
        return {"status": self._record(key).status}

    def _record(self, key: str) -> StepRecord:
        return self._journal.run.record(key)


def _described(step: Step) -> Payload:
    return {"key": step.key, "kind": step.kind, "runAfterFailure": step.run_after_failure}
