"""Pipelines as the rest of the engine uses them."""

import asyncio
from datetime import timedelta
from functools import partial
from typing import Final

from memql.coordination.leases import Leases
from memql.coordination.services import supervise
from memql.effects.artifacts.store import Artifacts
from memql.effects.ledger import Ledger
from memql.errors import Conflict, Forbidden
from memql.language.actors import Actor
from memql.language.values import Payload, Value
from memql.pipelines.builtins import Builtins
from memql.pipelines.credentials import SecretLookup
from memql.pipelines.driver import Driver
from memql.pipelines.github.checks import Checks
from memql.pipelines.github.webhooks import Webhooks
from memql.pipelines.local.runner import LocalRunner
from memql.pipelines.notifications.delivery import Notifier
from memql.pipelines.runs import DECLARED_TOPIC, Runs
from memql.pipelines.settings import PipelineSettings
from memql.pipelines.source.polling import Poller
from memql.roles import AGENT, BFF
from memql.settings import read_settings
from memql.store.store import Store
from memql.workflows.ports import is_author

DRIVER_LEASE: Final = "pipeline driver"
RUNNER_LEASE: Final = "pipeline step runner"
DORMANT_SECONDS: Final = 10
PRUNE_SECONDS: Final = 600


class Pipelines:
    def __init__(
        self,
        store: Store,
        leases: Leases,
        ledger: Ledger,
        artifacts: Artifacts,
        secrets: SecretLookup,
        roles: frozenset[str],
        is_local: bool,
    ) -> None:
        """If `is_local`, steps are processes of this machine, and a source may be a path on it."""
        self.runs = Runs(store.db, store.hints)
        self.secrets = secrets
        self.builtins = {**Builtins(self.runs).executors, "pipelinesPoll": self._poll}
        self.webhooks = Webhooks(self.runs, secrets)
        self._poller = Poller(self.runs, secrets, is_local)
        self.schedule_conditions = {"pipelines.pollPipelines": self._poller.is_needed}
        self._checks = Checks(self.runs, ledger, secrets)
        self._notifier = Notifier(ledger, secrets)
        self._roles = roles
        self._store = store
        self._leases = leases
        self._artifacts = artifacts
        self._is_local = is_local
        self._settings = read_settings(PipelineSettings)

    async def serve(self) -> None:
        """Does the background work of the roles, once there is a pipeline to do it for."""
        with self._store.hints.watch(DECLARED_TOPIC) as news:
            while not await self.runs.is_used():
                await news.wait(DORMANT_SECONDS)
        async with asyncio.TaskGroup() as tasks:
            if BFF in self._roles:
                tasks.create_task(supervise("pipeline pruning", self._prune))
            if AGENT in self._roles:
                tasks.create_task(supervise(DRIVER_LEASE, self._drive))
                tasks.create_task(supervise("pipeline checks", self._checks.serve))
                tasks.create_task(supervise("new repositories", self._poller.record_new_sources))
            if self._is_local:
                tasks.create_task(self._run_steps())

    async def _poll(self, _: Payload, actor: Actor) -> Value:
        if not (actor.internal or is_author(actor)):  # a schedule acts as a reader
            raise Forbidden("role_required", "pipelinesPoll needs the role developer or owner")
        if AGENT not in self._roles:
            message = 'only an agent holds the Secrets to poll with; schedule it with node="agent"'
            raise Conflict("pipeline_poll_misplaced", message)
        return await self._poller.poll()

    async def _drive(self) -> None:
        report, notify = self._checks.report, self._notifier.notify
        driver = Driver(self._store, self.runs, self.secrets, report, notify, self._is_local)
        await self._leases.hold(DRIVER_LEASE, driver.serve)

    async def _run_steps(self) -> None:
        runner = LocalRunner(self.runs, self._artifacts, self.secrets)
        try:
            hold = partial(self._leases.hold, RUNNER_LEASE, lambda _: runner.serve())
            await supervise(RUNNER_LEASE, hold)
        finally:
            await runner.close()

    async def _prune(self) -> None:
        while True:
            await self.runs.prune(timedelta(days=self._settings.history_days))
            await asyncio.sleep(PRUNE_SECONDS)
