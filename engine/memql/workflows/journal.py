"""The journal. Runs that have something to record at the same moment share a commit."""

import asyncio
from dataclasses import dataclass, field
from typing import Final
from uuid import UUID

import msgspec
from asyncpg import DeadlockDetectedError, PostgresError

from memql.errors import MemqlError
from memql.language.values import Payload
from memql.store import events
from memql.store.batching import Batcher, Waiting, answer
from memql.store.database import Connection, is_outage
from memql.store.sql import statements
from memql.store.store import Store
from memql.workflows.runs import Ending, Failure, Run, Status, Step

SQL = statements(__file__)
TOPIC: Final = "runs"
"""Hinted when a run is ended from outside, or let go by its runner."""


class RunLost(PostgresError):
    """The run has ended, or another runner has it."""

    sqlstate = "MQ003"


class Interrupted(Exception):
    """The run cannot go on here and now. That is no failure: it resumes from its journal."""


def interrupts(error: BaseException) -> bool:
    if isinstance(error, MemqlError):
        return error.code in ("database_unavailable", "overloaded", "row_locked")
    return isinstance(error, Interrupted | RunLost | DeadlockDetectedError) or is_outage(error)


@dataclass(slots=True)
class Commit:
    """What one run records at once."""

    run: Run
    opened: list[Run] = field(default_factory=list)
    steps: dict[str, Step] = field(default_factory=dict)
    events: list[Payload] = field(default_factory=list)
    ending: Ending | None = None


class Journal:
    def __init__(self, store: Store, runner: str) -> None:
        self.runner = runner
        self._store = store
        self.submit = Batcher(self._commit).submit

    async def open(self, connection: Connection, runs: list[Run]) -> None:
        await connection.execute(SQL["open"], self.runner, runs)

    async def run(self, run_id: UUID) -> Run | None:
        row = await self._store.db.pool.fetchrow(SQL["run"], run_id)
        return None if row is None else msgspec.convert(dict(row), Run)

    async def log(self, run: Run) -> "Log":
        """The log of a run that is open already."""
        rows = await self._store.db.pool.fetch(SQL["steps"], run.id)
        log = Log(self, run, is_open=True)
        log.recorded = {row["key"]: msgspec.convert(dict(row), Step) for row in rows}
        return log

    async def stop(self, run_id: UUID, status: Status, error: MemqlError) -> None:
        """Ends a run from outside its body. Nothing that it or its children do commits later."""
        async with self._store.db.pool.acquire() as connection:
            await stop(connection, run_id, status, error)
        self._store.hints.send(TOPIC)

    async def forget(self, run: Run) -> None:
        await self._store.db.pool.execute(SQL["forget"], run.id, run.term)

    async def _commit(self, batch: list[Waiting[Commit, None]]) -> None:
        commits = [commit for commit, _ in batch]
        fired = [event for commit in commits for event in commit.events]
        await self._store.db.pool.execute(
            SQL["commit"],
            self.runner,
            [run for commit in commits for run in commit.opened],
            [{"run": commit.run.id, "term": commit.run.term} for commit in commits],
            [step for commit in commits for step in commit.steps.values()],
            fired,
            [commit.ending for commit in commits if commit.ending],
        )
        if fired:
            self._store.hints.send(events.TOPIC)
        for _, future in batch:
            answer(future, None)


async def stop(connection: Connection, run_id: UUID, status: Status, error: MemqlError) -> None:
    await connection.execute(SQL["stop"], run_id, status, Failure.of(error))


class Log:
    """One run's part of the journal.

    What the run has read is only noted, and is committed before the next thing that the world can
    see. A replay therefore takes the same path as far as anything visible depends on it.
    """

    def __init__(self, journal: Journal, run: Run, *, is_open: bool) -> None:
        self.run = run
        self.is_open = is_open
        self.recorded: dict[str, Step] = {}
        """The steps from before a resume."""
        self.noted = Commit(run, [] if is_open else [run])
        self._journal = journal
        self._committing: asyncio.Future[None] | None = None

    def note(self, step: Step) -> None:
        self.noted.steps[step.key] = step

    async def flush(self) -> None:
        """Returns once all that was noted is durable. After one failure, every call fails."""
        await self._settle()
        noted = self.noted
        if noted.opened or noted.steps or noted.ending:
            self.is_open, self.noted = True, Commit(self.run)
            self._committing = self._journal.submit(noted)
            await self._settle()

    async def _settle(self) -> None:
        while committing := self._committing:
            # The commit may carry another branch's steps, so it outlives this one's cancellation.
            await asyncio.shield(committing)
            if self._committing is committing:
                self._committing = None
