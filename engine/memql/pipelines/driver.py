"""Takes each open run from wherever it stands to its conclusion, on the replica with the lease."""

import asyncio
import contextlib
import logging
from functools import partial
from typing import Final
from uuid import UUID

from memql.coordination.services import supervise
from memql.errors import Conflict, MemqlError, Unavailable
from memql.language.program import Program
from memql.pipelines import metrics
from memql.pipelines.compiler import fault_of
from memql.pipelines.credentials import SecretLookup
from memql.pipelines.host import Host
from memql.pipelines.journal import Journal
from memql.pipelines.planning import Planner
from memql.pipelines.ports import Notify, Report
from memql.pipelines.records import Run
from memql.pipelines.runs import DECLARED_TOPIC, TOPIC, Runs
from memql.pipelines.steps import Outcome
from memql.pipelines.templates import Pinned
from memql.resources.pipeline import Conclusion, Fault
from memql.retries import retrying
from memql.store.database import is_outage
from memql.store.fences import Fence, LeaseLost
from memql.store.store import Store

POLL_SECONDS: Final = 2
DECLARED_POLL_SECONDS: Final = 30
MAX_RUNS: Final = 100
"""At once. The others stay queued."""
RETRY_SECONDS: Final = (1, 3)
"""The pauses before a repository that did not answer is asked again."""
NOT_RUN: Final = Outcome(
    status="skipped", code="pipeline_step_not_run", message="the workflow ended without it"
)
INTERRUPTED: Final = Outcome(
    status="failed",
    code="pipeline_notify_undelivered",
    message="the workflow did not wait for its delivery",
)
log = logging.getLogger(__name__)


def verdict(run: Run) -> Conclusion:
    """From the receipts alone. What the workflow did or returned counts for nothing."""
    if run.trigger.is_fork:
        return "refused"
    if run.cancelled_by and (not run.plan or any(s.status == "cancelled" for s in run.steps)):
        return "cancelled"
    passed = all(record.outcome and record.outcome.is_pass for record in run.steps)
    return "success" if run.plan and passed and not run.fault else "failure"


class Driver:
    def __init__(
        self,
        store: Store,
        runs: Runs,
        secrets: SecretLookup,
        report: Report,
        notify: Notify,
        is_local: bool,
    ) -> None:
        self._store = store
        self._runs = runs
        self._report = report
        self._notify = notify
        self._planner = Planner(runs, store.ambient, secrets, is_local)

    async def serve(self, fence: Fence) -> None:
        driving: dict[UUID, asyncio.Task[None]] = {}
        with self._runs.hints.watch(TOPIC) as news:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(supervise("pipeline metrics", self._expect_runs))
                while True:
                    driving = {key: task for key, task in driving.items() if not task.done()}
                    for run_id in (await self._runs.unfinished())[:MAX_RUNS]:
                        if run_id not in driving:
                            drive = partial(self._drive, fence, run_id)
                            name = f"pipeline run {run_id}"
                            driving[run_id] = tasks.create_task(supervise(name, drive))
                    await news.wait(POLL_SECONDS)

    async def _expect_runs(self) -> None:
        """Ahead of any run, since one can begin and end between two scrapes."""
        with self._runs.hints.watch(DECLARED_TOPIC) as declared:
            while True:
                for name in await self._runs.specs():
                    metrics.expect(name)
                await declared.wait(DECLARED_POLL_SECONDS)

    async def _drive(self, fence: Fence, run_id: UUID) -> None:
        """If it raises, the run is left as a dead driver would leave it, and is taken up again."""
        journal = Journal(self._runs, fence, await self._runs.get(run_id))
        if journal.run.finished_at:
            return
        async with asyncio.TaskGroup() as tasks:
            following = tasks.create_task(journal.follow())
            if journal.run.conclusion is None:
                await self._work_until_stopped(journal)
                await self._settle_notifications(journal)
                await journal.until(lambda run: all(record.outcome for record in run.steps))
                await journal.conclude(verdict(journal.run))
            await journal.until(lambda run: all(record.cleaned_at for record in run.steps))
            await self._report(journal.run)
            await journal.finish(self._store.program)
            metrics.observe(journal.run)
            following.cancel()

    async def _work_until_stopped(self, journal: Journal) -> None:
        seconds = await journal.begin()
        if journal.run.is_stopped:
            return
        async with asyncio.TaskGroup() as tasks:
            work = tasks.create_task(self._work(journal, seconds))
            stop = tasks.create_task(journal.until(lambda run: run.is_stopped))
            await asyncio.wait((work, stop), return_when=asyncio.FIRST_COMPLETED)
            work.cancel()
            stop.cancel()

    async def _work(self, journal: Journal, seconds: float) -> None:
        try:
            async with asyncio.timeout(seconds) as ceiling:
                await self._compose(journal)
            return
        except MemqlError as error:
            fault = fault_of(error)
        except Exception as error:
            if ceiling.expired():
                message = f"the run took over {journal.run.spec.timeout}; raise spec.timeout"
                fault = Fault(code="pipeline_run_ceiling", message=message)
            elif is_outage(error) or isinstance(error, LeaseLost):
                raise
            else:  # it would only happen again
                log.exception("pipeline run %s", journal.run.id)
                fault = Fault(code="pipeline_executor_error", message="see the agent's log")
        await journal.fail(fault)

    async def _compose(self, journal: Journal) -> None:
        # A Bundle may have been applied with the run. If this build refuses it, go on without.
        with contextlib.suppress(Unavailable):
            await self._store.programs.refresh()
        program = self._store.program
        if journal.run.plan is None:
            await retrying(partial(self._planner.plan, journal, program), RETRY_SECONDS)
        if journal.run.is_stopped:
            return
        await self._report(journal.run)
        pinned = _pinned(journal.run, program)
        await Host(journal, pinned, self._store.ambient, self._report, self._notify).run()
        await journal.skip(list(journal.run.by_key), NOT_RUN)
        await self._settle_notifications(journal)
        await journal.until(lambda run: all(record.outcome for record in run.steps))

    async def _settle_notifications(self, journal: Journal) -> None:
        """No runner will end one that was cut short."""
        for record in journal.run.steps:
            if record.step.kind == "notify" and record.status == "running":
                await journal.record(record.step.key, record.stop or INTERRUPTED)


def _pinned(run: Run, program: Program) -> Pinned:
    """A replay under other definitions could take another path through the same receipts."""
    assert run.plan
    with contextlib.suppress(MemqlError):
        pinned = Pinned(program, run.plan.workflow, run.spec.templates, run.notifies)
        if pinned.fingerprint == run.plan.fingerprint:
            return pinned
    message = f"{run.plan.workflow}, or a definition that this run uses, has changed since it began"
    raise Conflict("pipeline_definition_changed", f"{message}; rerun it")
