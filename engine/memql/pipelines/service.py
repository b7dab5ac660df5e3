"""Pipelines as the rest of the engine uses them."""

import asyncio
from datetime import timedelta
from functools import partial
from typing import Final

from memql.coordination.leases import Leases
from memql.coordination.services import supervise
from memql.effects.artifacts.store import Artifacts
from memql.errors import Unavailable
from memql.language.values import Payload
from memql.pipelines.builtins import Builtins
from memql.pipelines.credentials import SecretLookup
from memql.pipelines.driver import Driver
from memql.pipelines.local import LocalRunner
from memql.pipelines.records import Run
from memql.pipelines.runs import TOPIC, Runs
from memql.pipelines.settings import PipelineSettings
from memql.pipelines.steps import Outcome, Step
from memql.roles import AGENT, BFF
from memql.settings import read_settings
from memql.store.store import Store

DRIVER_LEASE: Final = "pipeline driver"
RUNNER_LEASE: Final = "pipeline step runner"
DORMANT_SECONDS: Final = 10
PRUNE_SECONDS: Final = 600


class Pipelines:
    def __init__(
        self,
        store: Store,
        leases: Leases,
        artifacts: Artifacts,
        secrets: SecretLookup,
        is_local: bool,
    ) -> None:
        """If `is_local`, steps are processes of this machine, and a source may be a path on it."""
        self.runs = Runs(store.db, store.hints)
        self.secrets = secrets
        self.builtins = Builtins(self.runs).executors
        self._store = store
        self._leases = leases
        self._artifacts = artifacts
        self._is_local = is_local
        self._settings = read_settings(PipelineSettings)

    async def serve(self, roles: frozenset[str]) -> None:
        """Does the background work of the roles, once there is a pipeline to do it for."""
        with self._store.hints.watch(TOPIC) as news:
            while not await self.runs.is_used():
                await news.wait(DORMANT_SECONDS)
        async with asyncio.TaskGroup() as tasks:
            if BFF in roles:
                tasks.create_task(supervise("pipeline pruning", self._prune))
            if AGENT in roles:
                tasks.create_task(supervise(DRIVER_LEASE, self._drive))
            if self._is_local:
                tasks.create_task(self._run_steps())

    async def report(self, run: Run) -> None:
        """A run with no check run has nowhere to be reported."""

    async def notify(self, run: Run, step: Step, notice: Payload) -> Outcome:
        raise Unavailable("pipeline_notify_failed", "this build delivers no notifications")

    async def _drive(self) -> None:
        driver = Driver(
            self._store, self.runs, self.secrets, self.report, self.notify, self._is_local
        )
        await self._leases.hold(DRIVER_LEASE, driver.serve)

    async def _run_steps(self) -> None:
        runner = LocalRunner(self.runs, self._artifacts, self.secrets)
        try:
            hold = partial(self._leases.hold, RUNNER_LEASE, lambda _: runner.serve())
            await supervise(RUNNER_LEASE, hold)
        finally:
            runner.close()

    async def _prune(self) -> None:
        while True:
            await self.runs.prune(timedelta(days=self._settings.history_days))
            await asyncio.sleep(PRUNE_SECONDS)
