"""Workflows as the rest of the engine uses them."""

import asyncio
import contextlib
from collections.abc import Hashable, Mapping
from datetime import timedelta
from functools import partial
from typing import Final

from memql.coordination import claims
from memql.coordination.leases import Leases
from memql.coordination.services import Service, follow_program, supervise_all
from memql.language.actors import Actor
from memql.language.constructs import Automation, Builtin, Logic
from memql.language.program import find
from memql.language.values import Payload, Value, as_plain, current_instant
from memql.roles import BFF
from memql.settings import read_settings
from memql.store import events
from memql.store.authorization import admit_call
from memql.store.programs import Loaded
from memql.store.reads import Reads
from memql.store.store import Store
from memql.workflows.before_write import run_before_write
from memql.workflows.cooldowns import claim_cooldown
from memql.workflows.history import History
from memql.workflows.personal import Personal
from memql.workflows.ports import Executor, Perform, Ports, admit_by_hand, admit_by_name
from memql.workflows.runner import Runner
from memql.workflows.runs import Run
from memql.workflows.schedules import Scheduler, installed
from memql.workflows.settings import AutomationSettings
from memql.workflows.triggers import Dispatcher

CRON_LEASE: Final = "cron leader"
PERSONAL_LEASE: Final = "user schedules"
PRUNE_SECONDS: Final = 600


class Workflows:
    def __init__(
        self,
        store: Store,
        reads: Reads,
        leases: Leases,
        builtins: Mapping[str, Executor],
        perform: Perform | None = None,
    ) -> None:
        self._store = store
        self._leases = leases
        self._settings = read_settings(AutomationSettings)
        self.executors = dict(builtins)
        """By the name that a builtin's `@executor` gives."""
        self._ports = Ports(self.executors, perform)
        self._runner = Runner(store, reads, self._ports, self._settings, leases.holder)
        self.scheduler = Scheduler(store, self._runner)
        self._history = History(store.db, self._runner.journal)
        personal = Personal(store)
        self.executors |= {
            "workflowsListRuns": self._history.list,
            "workflowsShowRun": self._history.show,
            "workflowsCancelRun": self._history.cancel,
            "workflowsInstallAutomation": personal.install,
            "workflowsListAutomations": personal.list,
            "workflowsRemoveAutomation": personal.remove,
            "workflowsClaimCooldown": partial(claim_cooldown, store.db),
        }
        store.before_write = partial(run_before_write, store, reads)

    async def call(self, kind: str, name: str, args: Payload, actor: Actor) -> Value:
        """Calls a logic, an automation or a builtin as `actor`, and waits for its value."""
        loaded = self._store.programs.current
        construct = find(kind, loaded.program.by_kind[kind], name)
        if isinstance(construct, Builtin):
            return as_plain(await self._ports.builtin(construct, args, actor))
        if isinstance(construct, Automation):
            admit_by_hand(construct, actor)
            admit_by_name(construct, args, actor)
        else:
            assert isinstance(construct, Logic)
            admit_call(construct, actor)
        run = Run.new(name, "call", loaded.digest, actor)
        run.args = args
        run.define(loaded.program, construct)
        return (await self._runner.call(run, loaded.program)).value()

    async def serve(self, roles: frozenset[str]) -> None:
        """Does the background work of the roles until it is cancelled."""
        runner = self._runner
        services: dict[str, Service] = {
            "runner": runner.beat,
            "runs": partial(runner.watch, roles),
            "schedules": partial(follow_program, self._store.programs, partial(self._plan, roles)),
        }
        if BFF in roles:
            dispatcher = Dispatcher(self._store, runner, self._settings)
            services |= {
                "events": dispatcher.serve,
                "event lag": dispatcher.measure,
                "start-up event": partial(self._announce, "system.startup"),
                "pruning": self._prune,
            }
        try:
            await supervise_all(services)
        finally:
            if BFF in roles:
                with contextlib.suppress(Exception):  # stopping does not wait for the database
                    await asyncio.wait_for(self._announce("system.shutdown"), 1)
            await runner.leave()

    def _plan(self, roles: frozenset[str], loaded: Loaded) -> dict[Hashable, Service]:
        hold, scheduler = self._leases.hold, self.scheduler
        wanted: dict[Hashable, Service] = {}
        for schedule in installed(loaded.program):
            if schedule.role in roles:
                lead = partial(self._lead, schedule.role, schedule.lease)
                wanted[schedule.lease or CRON_LEASE, schedule.role] = lead
        if BFF in roles:
            wanted[PERSONAL_LEASE] = partial(hold, PERSONAL_LEASE, scheduler.serve_personal)
            wanted["removed schedules", loaded.digest] = partial(scheduler.forget_removed, loaded)
        return wanted

    async def _lead(self, role: str, lease: str | None) -> None:
        await self.scheduler.until_wanted(role, lease)
        work = partial(self.scheduler.serve_installed, role, lease)
        await self._leases.hold(lease or CRON_LEASE, work)

    async def _announce(self, topic: str) -> None:
        payload, now = {"replica": self._leases.holder}, current_instant()
        event = events.event("system", topic, payload, "system:engine", now)
        if addressed := events.addressed(self._store.program, event):
            async with self._store.db.pool.acquire() as connection:
                await events.append(connection, addressed)
            self._store.hints.send(events.TOPIC)

    async def _prune(self) -> None:
        kept = timedelta(days=self._settings.history_days)
        while True:
            await self._history.prune(kept)
            await claims.prune(self._store.db)
            await asyncio.sleep(min(PRUNE_SECONDS, kept.total_seconds() / 10))
