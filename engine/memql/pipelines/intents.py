"""What a step runner does to the database. The operator and `memql dev` each have one.

For each intent: create or adopt the work, `launch`, `start`, `record`, clean up, `release`. Every
call can be repeated, so a runner that takes over from a dead one goes on from the intent's state.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import Final
from uuid import UUID

from memql.effects.artifacts.records import Producer
from memql.errors import Conflict
from memql.pipelines.credentials import SecretLookup, secret_value
from memql.pipelines.records import Plan, Trigger
from memql.pipelines.runs import Runs
from memql.pipelines.steps import Outcome, Step
from memql.resources.base import Status
from memql.resources.pipeline import SecretValue
from memql.resources.pipeline_source import Source
from memql.store.sql import statements

SQL = statements(__file__)
UNCERTAIN: Final = Outcome(
    status="failed",
    code="pipeline_execution_uncertain",
    message="the step was started and no trace of it is left; see what it did, then rerun it",
)


class Intent(Status):
    """A command that a workflow has asked for, and that is not yet cleaned up after."""

    run: UUID
    step: Step
    pipeline: str
    attempt: int
    created_by: str
    trigger: Trigger
    plan: Plan
    source: Source | None = None
    """What to clone at `trigger.sha`."""
    allowed: dict[str, SecretValue] = {}
    """The Pipeline's allow-list as it is now, so that taking a secret off it holds at once."""
    deadline: datetime
    """Of the run. The driver stops the step then."""
    taken_at: datetime
    place: str | None = None
    """If it is set and the work is nowhere to be found, the outcome is `UNCERTAIN`."""
    started_at: datetime | None = None
    waiting: str | None = None
    stop: Outcome | None = None
    """End the work, then record this."""
    outcome: Outcome | None = None
    """Once it is set, only the cleaning up is left."""
    log_cursor: str = ""

    @property
    def producer(self) -> Producer:
        """Under which its artifacts are stored."""
        return Producer(self.created_by, str(self.run), self.step.key, self.attempt)

    def environment(self) -> dict[str, str]:
        """What the command sees, besides its secrets."""
        github = self.source and self.source.on_github
        repository = github.repository if github else self.source.url if self.source else ""
        return {
            "CI": "true",
            "MEMQL_PIPELINE": self.pipeline,
            "MEMQL_RUN_ID": str(self.run),
            "MEMQL_ATTEMPT": str(self.attempt),
            "MEMQL_STEP": self.step.key,
            "MEMQL_REPOSITORY": repository,
            "MEMQL_SHA": self.trigger.sha or "",
            "MEMQL_EVENT": self.trigger.event,
            "MEMQL_MODE": self.plan.mode,
            "MEMQL_VERSION": self.plan.version,
        }

    def secrets(self, lookup: SecretLookup) -> Mapping[str, str]:
        """By variable. Raises a `MemqlError` that is the step's outcome."""
        found = {}
        for variable in self.step.secrets:
            if (held := self.allowed.get(variable)) is None:
                message = f"the Pipeline no longer allows the secret {variable}"
                raise Conflict("pipeline_secret_not_allowed", message)
            found[variable] = secret_value(lookup, held.name, held.key or variable)
        return found


class Intents:
    """Watch `runs.INTENTS_TOPIC` to learn when `take` has news."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._pool = runs.db.pool

    async def take(self) -> list[Intent]:
        """Every open intent, oldest first, those that were taken before included."""
        await self._pool.execute(SQL["take"])
        return [Intent.model_validate(dict(row)) for row in await self._pool.fetch(SQL["taken"])]

    async def launch(self, intent: Intent, place: str) -> str:
        """Names the work, before it may run. Gives the name that stands, which is the first."""
        return str(await self._pool.fetchval(SQL["launch"], intent.run, intent.step.key, place))

    async def note_waiting(self, intent: Intent, reason: str | None) -> None:
        await self._change("note_waiting", intent, reason)

    async def start(self, intent: Intent) -> None:
        """Says that the command is running, so it waits for nothing any more."""
        await self._change("start", intent)

    async def record(self, intent: Intent, outcome: Outcome) -> None:
        """The first receipt stands. Store the log before it, since readers stop there."""
        await self._change("record", intent, outcome.stored())

    async def release(self, intent: Intent) -> None:
        """Says that nothing of a recorded step is left outside. Its run cannot end before that."""
        await self._change("release", intent)

    async def _change(self, statement: str, intent: Intent, *values: object) -> None:
        if await self._pool.fetchval(SQL[statement], intent.run, intent.step.key, *values):
            self._runs.announce(intent.run)
