"""Fires schedules by the database's clock: one durable claim per tick, under a lease's fence.

Of the ticks that passed while no replica held the lease, the latest fires and the rest do not.
"""

import asyncio
import contextlib
import functools
import logging
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Final, TypeAlias

from cronsim import CronSim

from memql.errors import Conflict, MemqlError
from memql.language.actors import Actor
from memql.language.constructs import ScheduleTrigger
from memql.language.program import Program, per_program
from memql.language.values import format_instant
from memql.roles import BFF
from memql.store import events
from memql.store.fences import Fence, check_fence
from memql.store.programs import Loaded
from memql.store.sql import statements
from memql.store.store import Store
from memql.workflows import personal
from memql.workflows.runner import Runner
from memql.workflows.runs import Run, automation_actor

SQL = statements(__file__)
LONGEST_WAIT_SECONDS: Final = 1
"""How soon a new schedule is noticed."""
DORMANT_SECONDS: Final = 5
NEVER: Final = datetime.max.replace(tzinfo=UTC)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Schedule:
    name: str
    cron: str
    actor: Actor
    role: str = BFF
    lease: str | None = None
    source: str | None = None
    """The text of a user's own automation."""


Plan: TypeAlias = Callable[[Loaded], Awaitable[Sequence[Schedule]]]


@per_program
def installed(program: Program) -> list[Schedule]:
    return [
        Schedule(name, trigger.cron, automation_actor(name), trigger.node or BFF, trigger.lease)
        for name, automation in program.automations.items()
        if isinstance(trigger := automation.trigger, ScheduleTrigger) and not automation.disabled
    ]


class Scheduler:
    def __init__(self, store: Store, runner: Runner) -> None:
        self._store = store
        self._runner = runner
        self.conditions: dict[str, Callable[[], Awaitable[bool]]] = {}
        """By name: the core schedules that fire only while their feature is in use."""

    async def awake(self, schedules: Iterable[Schedule]) -> list[Schedule]:
        conditions = self.conditions
        return [s for s in schedules if s.name not in conditions or await conditions[s.name]()]

    async def until_wanted(self, role: str, lease: str | None) -> None:
        while not await self._wanted(role, lease, loaded := self._store.programs.current):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._store.programs.after(loaded), DORMANT_SECONDS)

    async def serve_installed(self, role: str, lease: str | None, fence: Fence) -> None:
        await self._serve(functools.partial(self._wanted, role, lease), fence)

    async def serve_personal(self, fence: Fence) -> None:
        async def plan(_: Loaded) -> list[Schedule]:
            return [
                Schedule(one.name, one.cron, one.actor, source=one.source)
                for one in await personal.active(self._store.db)
            ]

        await self._serve(plan, fence)

    async def forget_removed(self, loaded: Loaded) -> None:
        """A schedule that comes back starts afresh, instead of firing for the time it was away."""
        async with self._store.db.transaction() as connection:
            await check_fence(connection, loaded.digest, None)
            await connection.execute(SQL["forget"], [s.name for s in installed(loaded.program)])

    async def _wanted(self, role: str, lease: str | None, loaded: Loaded) -> list[Schedule]:
        placed = (s for s in installed(loaded.program) if (s.role, s.lease) == (role, lease))
        return await self.awake(placed)

    async def _serve(self, plan: Plan, fence: Fence) -> None:
        while True:
            loaded = self._store.programs.current
            schedules = await plan(loaded)
            wait = await self._fire_due(loaded, schedules, fence) if schedules else timedelta.max
            await asyncio.sleep(min(wait.total_seconds(), LONGEST_WAIT_SECONDS))

    async def _fire_due(
        self, loaded: Loaded, schedules: Sequence[Schedule], fence: Fence
    ) -> timedelta:
        """Answers how long it is until the next tick."""
        crons = {schedule.name: schedule.cron for schedule in schedules}
        rows = await self._store.db.pool.fetch(SQL["last_ticks"], crons)
        now: datetime = rows[0]["now"].astimezone(UTC)
        last = {row["schedule"]: row["tick"] for row in rows}
        if new := {name: cron for name, cron in crons.items() if last[name] is None}:
            async with self._runner.opening(loaded, fence) as opening:
                await opening.connection.execute(SQL["begin"], new, now)
            return timedelta()
        following = {name: _tick_after(cron, last[name]) for name, cron in crons.items()}
        due = [schedule for schedule in schedules if following[schedule.name] <= now]
        if not due:
            return min(following.values()) - now
        ticks = {schedule.name: _latest_tick(schedule.cron, now) for schedule in due}
        runs = {s.name: await self._run_for(loaded, s, ticks[s.name]) for s in due}
        async with self._runner.opening(loaded, fence) as opening:
            for name in await opening.connection.fetchval(SQL["claim"], ticks):
                opening.runs.append(runs[name])
                if ticks[name] > following[name]:
                    log.warning("%s missed its ticks from %s on", name, following[name])
        return timedelta()

    async def _run_for(
        self, loaded: Loaded, schedule: Schedule, tick: datetime
    ) -> tuple[Run, Program]:
        name, program = schedule.name, loaded.program
        run = Run.new(name, "schedule", loaded.digest, schedule.actor)
        run.role, run.source = schedule.role, schedule.source
        run.event = events.event("schedule", "", {}, run.actor.user_id, format_instant(tick))
        if self._runner.room(name) <= 0:
            run.refuse("skipped", Conflict("too_many_runs", f"{name} has too many unfinished runs"))
            return run, program
        try:
            program = await personal.extended(loaded, schedule.actor, schedule.source)
            program.automations[name].args.validate({})
            run.define(program, program.automations[name])
        except MemqlError as error:
            run.refuse("failed", error)
        return run, program


@functools.lru_cache(maxsize=4096)
def _tick_after(cron: str, instant: datetime) -> datetime:
    return next(CronSim(cron, instant.astimezone(UTC)), NEVER)


def _latest_tick(cron: str, now: datetime) -> datetime:
    return next(CronSim(cron, now.replace(microsecond=0) + timedelta(seconds=1), reverse=True))
