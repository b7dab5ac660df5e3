"""The driver's view of one run, and its writes, which all commit under its lease or not at all."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Final

from memql.language.program import Program
from memql.pipelines.records import Plan, Run, Trigger
from memql.pipelines.runs import INTENTS_TOPIC, Runs, stop_steps, topic
from memql.pipelines.steps import Outcome, Step
from memql.pipelines.templates import ACTOR
from memql.resources.pipeline import Conclusion, Fault
from memql.store import events
from memql.store.database import Connection
from memql.store.fences import Fence, check_fence
from memql.store.sql import statements

SQL = statements(__file__)
POLL_SECONDS: Final = 1
FINISHED: Final = "pipeline.run.finished"


class Journal:
    """`run` is as of the last change, whoever made it, for as long as `follow` runs."""

    def __init__(self, runs: Runs, fence: Fence, run: Run) -> None:
        self.run = run
        self._runs = runs
        self._fence = fence
        self._changed = asyncio.Condition()
        self._asked = self._answered = 0

    async def follow(self) -> None:
        with self._runs.hints.watch(topic(self.run.id)) as news:
            while True:
                await self.refresh()
                await news.wait(POLL_SECONDS)

    async def refresh(self) -> None:
        """Callers who wait together share one reading, which starts after all of them asked."""
        self._asked += 1
        asked = self._asked
        async with self._changed:
            if self._answered < asked:
                asked = self._asked
                self.run = await self._runs.get(self.run.id)
                self._answered = asked
                self._changed.notify_all()

    async def until(self, holds: Callable[[Run], object]) -> None:
        async with self._changed:
            await self._changed.wait_for(lambda: holds(self.run))

    async def begin(self) -> float:
        """Gives the seconds that are left before the run's ceiling, by the database's clock."""
        async with self._writing() as connection:
            return float(await connection.fetchval(SQL["begin"], self.run.id))

    async def identify(self, trigger: Trigger) -> None:
        """Fills in the commit. A run that named none becomes that commit's next attempt."""
        async with self._writing() as connection:
            await connection.execute(SQL["lock_pipeline"], self.run.pipeline)
            described = trigger.model_dump(exclude_defaults=True)
            await connection.execute(SQL["identify"], self.run.id, trigger.sha, described)

    async def plan(self, plan: Plan, steps: Sequence[Step], skips: Mapping[str, Outcome]) -> None:
        rows = [
            {"key": step.key, "step": step.model_dump(exclude_defaults=True)}
            | ({"outcome": skips[step.key].stored()} if step.key in skips else {})
            for step in steps
        ]
        async with self._writing() as connection:
            if await connection.fetchval(SQL["plan"], self.run.id, plan.model_dump()):
                await connection.execute(SQL["add_steps"], self.run.id, rows)

    async def intend(self, key: str) -> None:
        """A command is then a runner's to take. A notification is the driver's own at once."""
        async with self._writing(INTENTS_TOPIC) as connection:
            await connection.execute(SQL["intend"], self.run.id, key)

    async def skip(self, keys: Sequence[str], outcome: Outcome) -> None:
        """Leaves alone a step that has been asked for."""
        async with self._writing() as connection:
            await connection.execute(SQL["skip"], self.run.id, keys, outcome.stored())

    async def record(self, key: str, outcome: Outcome) -> None:
        """The receipt of a notification."""
        async with self._writing() as connection:
            await connection.execute(SQL["record"], self.run.id, key, outcome.stored())

    async def fail(self, fault: Fault) -> None:
        """Stops the run, unless something else has."""
        outcome = Outcome(status="failed", code=fault.code, message=fault.message)
        async with self._writing(INTENTS_TOPIC) as connection:
            if await connection.fetchval(SQL["fail"], self.run.id, fault.model_dump()):
                await stop_steps(connection, self.run.id, outcome)

    async def conclude(self, conclusion: Conclusion) -> None:
        async with self._writing() as connection:
            await connection.execute(SQL["conclude"], self.run.id, conclusion)

    async def finish(self, program: Program) -> None:
        shown = self.run.shown() | {"conclusion": self.run.conclusion}
        fields = ("runId", "pipeline", "conclusion", "event", "mode", "sha", "version")
        payload = {name: shown[name] for name in fields if name in shown}
        async with self._writing(events.TOPIC) as connection:
            if await connection.fetchval(SQL["finish"], self.run.id):
                await events.announce(connection, program, FINISHED, payload, ACTOR.user_id)

    async def previous_failed(self) -> bool:
        """Whether the last run for the same event and branch that reached a verdict failed."""
        return bool(await self._runs.db.pool.fetchval(SQL["previous_failed"], self.run.id))

    @contextlib.asynccontextmanager
    async def _writing(self, *topics: str) -> AsyncIterator[Connection]:
        async with self._runs.db.transaction() as connection:
            await check_fence(connection, None, self._fence)
            yield connection
        self._runs.announce(self.run.id, *topics)
        await self.refresh()
