"""Takes the steps that drivers ask for, and keeps one task going for each."""

import asyncio
import contextlib
import time
from collections.abc import Mapping
from typing import Final

from memql.coordination.helm import Release
from memql.coordination.services import supervise
from memql.pipelines.intents import Intent, Intents
from memql.pipelines.runs import INTENTS_TOPIC, Runs
from memql.store.hints import Signal
from memql_operator.installation import Installation
from memql_operator.kube import Kind, Kube, Outdated, matching
from memql_operator.steps.execution import Execution, News
from memql_operator.steps.jobs import JOB_LABEL, job_name, step_labels
from memql_operator.steps.launch import Launcher

SWEEP_SECONDS: Final = 60


class StepRunner:
    def __init__(self, kube: Kube, installation: Installation, release: Release) -> None:
        self._kube = kube
        self._installation = installation
        self._release = release
        self._underway: dict[str, News] = {}
        """By the name of the step's Job."""
        self._news = Signal()

    def wake(self) -> None:
        """In case a hint was lost."""
        self._news.set()

    def pod_changed(self, labels: Mapping[str, str]) -> None:
        if news := self._underway.get(labels.get(JOB_LABEL, "")):
            news.changed.set()

    async def run(self, runs: Runs) -> None:
        self._underway, sweep_at = {}, 0.0
        async with asyncio.TaskGroup() as tasks:
            with runs.hints.watch(INTENTS_TOPIC) as self._news:
                while True:
                    if time.monotonic() >= sweep_at:
                        sweep_at = time.monotonic() + SWEEP_SECONDS
                        await self._sweep(runs)
                    for intent in await Intents(runs).take():
                        await self._attend(runs, intent, tasks)
                    await self._news.wait(SWEEP_SECONDS)

    async def _attend(self, runs: Runs, intent: Intent, tasks: asyncio.TaskGroup) -> None:
        name, at_once = job_name(intent), self._installation.steps.at_once
        if name not in self._underway:
            is_new = not (intent.place or intent.stop or intent.outcome)
            if is_new and len(self._underway) >= at_once:
                reason = f"waiting its turn, since steps.atOnce is {at_once}"
                if intent.waiting != reason:
                    await Intents(runs).note_waiting(intent, reason)
                return
            self._underway[name] = News()
            tasks.create_task(self._see_through(runs, name))
        if intent.stop and not self._underway[name].stop:
            self._underway[name].stop = intent.stop
            self._underway[name].changed.set()

    async def _see_through(self, runs: Runs, name: str) -> None:
        launcher = Launcher(self._kube, self._installation, self._release, runs)

        async def attempt() -> None:
            for intent in await Intents(runs).take():  # anew, to go on from what is stored
                if job_name(intent) == name:
                    await Execution(launcher, intent, self._underway[name]).run()

        await supervise(f"the step {name}", attempt)
        del self._underway[name]
        self.wake()

    async def _sweep(self, runs: Runs) -> None:
        """Deletes Jobs that no intent stands behind, as after a restore of the database."""
        # In this order, since a Job is created after its intent.
        jobs = await self._kube.list(Kind.JOB, matching(step_labels(self._installation)))
        wanted = {job_name(intent) for intent in await Intents(runs).take()}
        for name in jobs.keys() - wanted:
            with contextlib.suppress(Outdated):
                await self._kube.delete(Kind.JOB, name)
