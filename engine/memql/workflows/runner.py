"""The runs that this process is carrying out, and the taking over of those that nobody is."""

import asyncio
import contextlib
import contextvars
import logging
from collections import Counter
from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Final
from uuid import UUID

import msgspec
import prometheus_client

from memql.errors import Conflict, MemqlError, Unavailable
from memql.language.program import Program
from memql.store import events
from memql.store.database import Connection
from memql.store.fences import Fence, check_fence
from memql.store.hints import notify
from memql.store.programs import Loaded
from memql.store.reads import Reads
from memql.store.sql import statements
from memql.store.store import Store
from memql.workflows import journal, personal
from memql.workflows.call_graph import fingerprint
from memql.workflows.execution import Execution, Services
from memql.workflows.journal import Journal, Log, interrupts
from memql.workflows.ports import Ports
from memql.workflows.runs import Ending, Failure, Run
from memql.workflows.settings import AutomationSettings

SQL = statements(__file__)
BEAT_SECONDS: Final = 1
LIVE_SECONDS: Final = 6
"""How long a silent runner keeps its runs."""
DRAIN_SECONDS: Final = 3
"""How long a stopping runner lets its runs go on, so that few effects are cut short."""
ENDING_POLL_SECONDS: Final = 0.2
MAX_DEATHS: Final = 10
MAX_ADOPTED: Final = 256
RUNS: Final = prometheus_client.Counter(
    "memql_runs_total", "Runs that have ended on this replica.", ["name", "status"]
)

log = logging.getLogger(__name__)


@dataclass
class Opening:
    """Runs that open in one transaction with whatever claims their events or ticks."""

    connection: Connection
    runs: list[tuple[Run, Program]] = field(default_factory=list)


class Runner:
    def __init__(
        self, store: Store, reads: Reads, ports: Ports, settings: AutomationSettings, name: str
    ) -> None:
        self.journal = Journal(store, name)
        self._store = store
        self._settings = settings
        self._services = Services(store, reads, ports, self.journal, settings, self._run_child)
        self._tasks: dict[UUID, asyncio.Task[Ending | None]] = {}
        self._triggered: Counter[str] = Counter()
        self._opening = asyncio.Lock()
        self._is_leaving = False

    def room(self, name: str) -> int:
        """How many more runs of the automation may be triggered here."""
        return self._settings.concurrency - self._triggered[name]

    async def call(self, run: Run, program: Program) -> Ending:
        """Waits for the run's end, wherever that comes. The run outlives a caller who leaves."""
        run_log = Log(self.journal, run, is_open=False)
        task = self._start(Execution(self._services, program, run_log))
        await asyncio.wait([task])
        if ending := _ending_of(task):
            return ending
        with contextlib.suppress(Exception):
            while run_log.is_open and not self._is_leaving:
                stored = await self.journal.run(run.id)
                if stored is None:
                    break
                if ending := stored.ending():
                    return ending
                await asyncio.sleep(ENDING_POLL_SECONDS)
        raise Unavailable(
            "run_interrupted",
            "the engine is stopping or its database is away; if the run had begun, it resumes by "
            f"itself, so see `memql run show {run.id}` before calling again",
            run=str(run.id),
        )

    @contextlib.asynccontextmanager
    async def opening(self, loaded: Loaded, fence: Fence | None) -> AsyncIterator[Opening]:
        """Raises `ProgramReplaced` or `LeaseLost` before anything is claimed."""
        async with self._opening:
            async with self._store.db.transaction() as connection:
                await check_fence(connection, loaded.digest, fence)
                opening = Opening(connection)
                yield opening
                if opening.runs:
                    await self.journal.open(opening.connection, [run for run, _ in opening.runs])
            for run, program in opening.runs:
                if ending := run.ending():
                    _report(run, ending)
                else:
                    run_log = Log(self.journal, run, is_open=True)
                    self._start(Execution(self._services, program, run_log))

    async def beat(self) -> None:
        self._is_leaving = False
        while True:
            await self._store.db.pool.execute(SQL["beat"], self.journal.runner, LIVE_SECONDS)
            await asyncio.sleep(BEAT_SECONDS)

    async def watch(self, roles: Collection[str]) -> None:
        """Stops the runs that are no longer ours, and resumes the orphans of `roles`."""
        pool, name = self._store.db.pool, self.journal.runner
        with self._store.hints.watch(journal.TOPIC) as changed:
            while True:
                if self._tasks:
                    for row in await pool.fetch(SQL["lost"], name, list(self._tasks)):
                        if task := self._tasks.get(row["id"]):
                            task.cancel()
                found = await pool.fetch(SQL["unattended"], name, list(roles))
                async with self._opening:  # by now, a run that was being opened has its task
                    orphans = [dict(row) for row in found if row["id"] not in self._tasks]
                for start in range(0, len(orphans), MAX_ADOPTED):
                    adopted = orphans[start : start + MAX_ADOPTED]
                    for row in await pool.fetch(SQL["adopt"], name, adopted):
                        await self._resume(msgspec.convert(dict(row), Run), row["deaths"])
                await changed.wait(BEAT_SECONDS)

    async def leave(self) -> None:
        """Hands the unfinished runs to another replica, or to this one's next start."""
        self._is_leaving = True
        try:
            if self._tasks:
                await asyncio.wait(self._tasks.values(), timeout=DRAIN_SECONDS)
        finally:
            for task in self._tasks.values():
                task.cancel()
        with contextlib.suppress(Exception):  # if the database is away, our heartbeat expires
            async with asyncio.timeout(1):
                await asyncio.gather(*self._tasks.values(), return_exceptions=True)
                async with self._store.db.pool.acquire() as connection:
                    await connection.execute(SQL["leave"], self.journal.runner)
                    await notify(connection, journal.TOPIC)

    async def _resume(self, run: Run, deaths: int) -> None:
        try:
            if deaths >= MAX_DEATHS:
                message = f"{deaths} engines in a row died while this run made no progress"
                raise Conflict("run_abandoned", message)
            loaded = await self._store.programs.load(run.program)
            program = await personal.extended(loaded, run.actor, run.source)
            entry = run.entry(program)
            # The core domains come with the engine, so an upgrade can change a pinned program.
            if entry is None or fingerprint(program, entry) != run.definition:
                message = f"this engine defines {run.name} otherwise than the one that began it"
                raise Conflict("definition_changed", message)
        except MemqlError as error:
            if interrupts(error):
                raise
            log.warning("run %s of %s cannot resume: %s", run.id, run.name, error)
            await self.journal.stop(run.id, "failed", error)
        else:
            log.info("resuming run %s of %s", run.id, run.name)
            self._start(Execution(self._services, program, await self.journal.log(run)))

    async def _run_child(self, execution: Execution) -> Ending | None:
        task = self._start(execution)
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            task.cancel()
            await asyncio.wait([task])
            raise
        if ending := _ending_of(task):
            return ending
        stored = await self.journal.run(execution.run.id)
        return stored.ending() if stored else None

    def _start(self, execution: Execution) -> "asyncio.Task[Ending | None]":
        run = execution.run
        task = asyncio.create_task(self._carry_out(execution), context=contextvars.Context())
        task.add_done_callback(partial(self._release, run))
        self._tasks[run.id] = task
        if run.is_triggered:
            self._triggered[run.name] += 1
        return task

    def _release(self, run: Run, task: object) -> None:
        if self._tasks.get(run.id) is task:  # a child slow to stop may have been resumed since
            del self._tasks[run.id]
        if run.is_triggered:
            if self.room(run.name) <= 1:
                self._store.hints.send(events.TOPIC)
            self._triggered[run.name] -= 1

    async def _carry_out(self, execution: Execution) -> Ending | None:
        run = execution.run
        try:
            ending = await execution.carry_out()
        except Exception as error:
            if interrupts(error):
                log.info(
                    "run %s of %s was interrupted: %s", run.id, run.name, error.__cause__ or error
                )
                return None
            log.exception("run %s of %s met a fault in the engine", run.id, run.name)
            fault = MemqlError("internal_error", "the engine met a fault; its log has the cause")
            try:
                await self.journal.stop(run.id, "failed", fault)
            except Exception:  # then it has not ended, and will resume
                return None
            ending = Ending(run.id, "failed", error=Failure.of(fault))
        if ending:
            _report(run, ending)
        return ending


def _ending_of(task: "asyncio.Task[Ending | None]") -> Ending | None:
    return None if task.cancelled() else task.result()


def _report(run: Run, ending: Ending) -> None:
    RUNS.labels("user" if run.source else run.name, ending.status).inc()
    if ending.error and run.is_triggered:  # nobody is waiting to be told
        log.warning("run %s of %s %s: %s", run.id, run.name, ending.status, ending.error.error())
