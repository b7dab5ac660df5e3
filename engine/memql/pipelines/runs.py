"""Declares pipelines, and opens, reads, cancels and repeats their runs, for any pod that asks."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Final
from uuid import UUID, uuid4

from memql.effects.artifacts import catalog
from memql.errors import Conflict, NotFound
from memql.language.diagnostics import suggest
from memql.pipelines.records import Run, Trigger
from memql.pipelines.steps import Outcome
from memql.resources.intervals import length
from memql.resources.pipeline import Fault, PipelineSpec
from memql.store.database import Connection, Database
from memql.store.hints import Hints
from memql.store.sql import statements

SQL = statements(__file__)
TOPIC: Final = "pipeline runs"
"""A run has opened or ended, or one of its steps has moved."""
DECLARED_TOPIC: Final = "pipelines"
"""A Pipeline is new, or has changed."""
INTENTS_TOPIC: Final = "pipeline intents"
"""A step runner has something to start or to stop."""
FORK_REFUSED: Final = Fault(
    code="pipeline_fork_refused",
    message="a pull request from a fork does not run; push its commits to a branch here",
)


def topic(run_id: UUID) -> str:
    return f"pipeline run {run_id}"


class Runs:
    def __init__(self, db: Database, hints: Hints) -> None:
        self.db = db
        self.hints = hints

    async def declare(self, specs: Mapping[str, PipelineSpec | None]) -> None:
        """These become all the pipelines. None keeps the stored spec of one that is unreadable.

        The runs of a pipeline that is gone are cancelled, and stay on record.
        """
        given = {n: s and s.model_dump(mode="json", exclude_unset=True) for n, s in specs.items()}
        if await self.db.pool.execute(SQL["declare"], given) != "INSERT 0 0":
            self.hints.send(DECLARED_TOPIC)
        for orphan in await self.db.pool.fetch(SQL["orphans"]):
            await self.cancel(orphan["id"], "the deletion of its Pipeline")

    async def specs(self) -> dict[str, PipelineSpec]:
        rows = await self.db.pool.fetch(SQL["specs"])
        return {name: PipelineSpec.model_validate(spec) for name, spec in rows}

    async def open(
        self, pipeline: str, trigger: Trigger, by: str, run_id: UUID | None = None
    ) -> tuple[Run, bool]:
        """Gives the run, and whether it is new.

        A commit and event that has a run gives its latest attempt, and so does a `run_id` that has
        been used before. A trigger that names no commit has nothing else to be recognised by.
        """
        async with self.db.transaction() as connection:
            spec = await _locked_spec(connection, pipeline)
            known = await connection.fetchval(
                SQL["known"], run_id, pipeline, trigger.sha, trigger.occasion
            )
            run_id = known or run_id or uuid4()
            if not known:
                await _insert(connection, run_id, pipeline, spec, trigger, by)
        if not known:
            self.announce(run_id)
        return await self.get(run_id), not known

    async def rerun(self, run_id: UUID, by: str, new_id: UUID, *, failed_only: bool = False) -> Run:
        """Opens the next attempt at the same commit and event, under the Pipeline as it is now.

        A `new_id` that has been used before gives that attempt.
        """
        for known in await self.get_many([new_id]):
            return known
        run = await self.get(run_id)
        if run.trigger.is_fork:
            raise Conflict(FORK_REFUSED.code, FORK_REFUSED.message)
        if failed_only and run.conclusion == "success":
            raise Conflict("pipeline_nothing_to_rerun", "no step of this run failed")
        async with self.db.transaction() as connection:
            spec = await _locked_spec(connection, run.pipeline)
            if going := await connection.fetchval(SQL["going"], run.id):
                message = f"the run {going} is still going; wait for it, or cancel it"
                raise Conflict("pipeline_run_unfinished", message)
            carries = run.id if failed_only else None
            await _insert(
                connection, new_id, run.pipeline, spec, run.trigger, by, run.attempt, carries
            )
        self.announce(new_id)
        return await self.get(new_id)

    async def cancel(self, run_id: UUID, by: str) -> None:
        """No step starts once this returns. A run that has its conclusion keeps it."""
        cut = Outcome(
            status="cancelled", code="pipeline_step_cancelled", message=f"cancelled by {by}"
        )
        async with self.db.transaction() as connection:
            if await connection.fetchval(SQL["cancel"], run_id, by):
                await stop_steps(connection, run_id, cut)
        self.announce(run_id, INTENTS_TOPIC)

    async def get(self, run_id: UUID) -> Run:
        for run in await self.get_many([run_id]):
            return run
        raise unknown_run()

    async def get_many(self, run_ids: Sequence[UUID]) -> list[Run]:
        """Newest first. One that has been pruned is left out."""
        rows = await self.db.pool.fetch(SQL["get"], run_ids)
        return [Run.model_validate(dict(row)) for row in rows]

    async def unfinished(self) -> list[UUID]:
        """Oldest first."""
        return list(await self.db.pool.fetchval(SQL["unfinished"]))

    async def recent(self, pipeline: str | None, limit: int, before: UUID | None) -> list[Run]:
        found = await self.db.pool.fetchval(SQL["recent"], pipeline, limit, before)
        return await self.get_many(found)

    async def latest(self) -> dict[str, Run]:
        """The newest run of each pipeline that has one."""
        runs = await self.get_many(await self.db.pool.fetchval(SQL["latest"]))
        return {run.pipeline: run for run in runs}

    async def last_success(self, pipeline: str, mode: str = "full") -> Run | None:
        found = await self.db.pool.fetchval(SQL["last_success"], pipeline, mode)
        return await self.get(found) if found else None

    async def kept(self, run_ids: Sequence[UUID]) -> set[UUID]:
        """Those that have not been pruned."""
        return set(await self.db.pool.fetchval(SQL["kept"], run_ids))

    async def is_used(self) -> bool:
        return bool(await self.db.pool.fetchval(SQL["is_used"]))

    async def prune(self, kept: timedelta) -> None:
        """One at a time, since each takes its logs along. Its artifacts go unless pinned."""
        while True:
            async with self.db.transaction() as connection:
                run_id = await connection.fetchval(SQL["prune"], kept)
                if run_id is None:
                    return
                await catalog.let_go(connection, str(run_id))

    def announce(self, run_id: UUID, *more: str) -> None:
        for name in (TOPIC, topic(run_id), *more):
            self.hints.send(name)


def unknown_run() -> NotFound:
    return NotFound("pipeline_run_unknown", "no run has that id; `memql pipeline list` has them")


async def _locked_spec(connection: Connection, pipeline: str) -> PipelineSpec:
    """The lock makes those who number the attempts of a pipeline take turns."""
    spec = await connection.fetchval(SQL["lock_pipeline"], pipeline)
    if spec is None:
        names = [row["name"] for row in await connection.fetch(SQL["specs"])]
        message = f"there is no Pipeline named {pipeline[:100]}{suggest(pipeline, names)}"
        raise NotFound("pipeline_unknown", message)
    return PipelineSpec.model_validate(spec)


async def stop_steps(connection: Connection, run_id: UUID, outcome: Outcome) -> None:
    await connection.execute(SQL["stop_steps"], run_id, outcome.stored())


async def _insert(
    connection: Connection,
    run_id: UUID,
    pipeline: str,
    spec: PipelineSpec,
    trigger: Trigger,
    by: str,
    after_attempt: int = 0,
    carries: UUID | None = None,
) -> None:
    await connection.execute(
        SQL["insert"],
        *(run_id, pipeline, trigger.sha, trigger.occasion, after_attempt),
        *(trigger.model_dump(exclude_defaults=True), carries, by, length(spec.timeout)),
        FORK_REFUSED.model_dump() if trigger.is_fork else None,
    )
