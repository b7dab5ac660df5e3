"""Takes one step from its intent to its receipt. It can be cut off anywhere, and begun again."""

import contextlib
import time
from dataclasses import dataclass, field
from typing import Final

from memql.effects.artifacts import catalog, grants
from memql.pipelines.intents import UNCERTAIN, Intent, Intents
from memql.pipelines.logs import StepLog
from memql.pipelines.steps import Outcome
from memql.store.hints import Signal
from memql_operator.kube import Kind, Outdated, matching, uid_of
from memql_operator.steps.jobs import JOB_LABEL, job_name
from memql_operator.steps.launch import Launched, Launcher
from memql_operator.steps.output import LogCopier
from memql_operator.steps.progress import StepPod, Stuck, without_pod

STARTING_SECONDS: Final = 1
RUNNING_SECONDS: Final = 5
"""Between looks at a pod, when the watch has nothing to say."""
COLLECTION_SECONDS: Final = 0.05
LOST_POD_SECONDS: Final = 30
"""A pod whose node does not answer is never confirmed gone."""


@dataclass
class News:
    """What reaches a step from outside while it runs."""

    changed: Signal = field(default_factory=Signal)
    stop: Outcome | None = None


class Execution:
    def __init__(self, launcher: Launcher, intent: Intent, news: News) -> None:
        self._launcher = launcher
        self._kube = launcher.kube
        self._runs = launcher.runs
        self._patience = launcher.installation.steps
        self._intents = Intents(launcher.runs)
        self._intent = intent
        self._news = news
        self._name = job_name(intent)

    async def run(self) -> None:
        """The receipt comes before the cleaning up, which destroys the evidence."""
        if not self._intent.outcome:
            began = await self._launcher.launch(self._intent)
            outcome = await self._follow(began) if isinstance(began, Launched) else began
            await self._intents.record(self._intent, outcome)
        await self._clean_up()
        await self._intents.release(self._intent)

    async def _follow(self, job: Launched) -> Outcome:
        log = StepLog(self._runs, self._intent, job.secrets)
        copier, has_begun = LogCopier(self._kube, log), False
        async with contextlib.AsyncExitStack() as stack:
            while True:
                pod = await self._pod()
                if pod and pod.has_begun and not has_begun:
                    has_begun = True
                    await self._intents.start(self._intent)
                    if pod.is_running:
                        await stack.enter_async_context(copier.following(pod.name))
                if outcome := await self._judge(job, pod):
                    break
                await self._news.changed.wait(RUNNING_SECONDS if has_begun else STARTING_SECONDS)
            if pod and not pod.is_running:
                await copier.catch_up()
        if pod and has_begun:
            await copier.finish(pod.name)
            outcome = await self._with_artifacts(outcome, pod)
        return log.masked_outcome(outcome).model_copy(update={"where": pod and pod.name})

    async def _judge(self, job: Launched, pod: StepPod | None) -> Outcome | None:
        told = pod and pod.outcome()
        if pod and (not pod.is_deleted or (told and told.exit_code is not None)):
            return told or self._news.stop or await self._wait_out(pod.stuck(self._patience))
        if self._news.stop:
            return self._news.stop
        # The pod is going, has gone, or has yet to come. Only its Job can tell which.
        found = await self._kube.find(Kind.JOB, self._name)
        if not found or uid_of(found) != job.uid or "deletionTimestamp" in found["metadata"]:
            return UNCERTAIN
        if told:
            return told
        if found["status"].keys() & {"failed", "succeeded"}:
            return None if await self._pod() else UNCERTAIN
        chosen = {"fieldSelector": f"involvedObject.uid={job.uid},reason=FailedCreate"}
        events = await self._kube.list(Kind.EVENT, chosen)
        return await self._wait_out(without_pod(found, list(events.values()), self._patience))

    async def _wait_out(self, stuck: Stuck | None) -> Outcome | None:
        if stuck and time.time() >= stuck.deadline:
            return stuck.outcome
        await self._intents.note_waiting(self._intent, stuck.outcome.message if stuck else None)
        return None

    async def _with_artifacts(self, outcome: Outcome, pod: StepPod) -> Outcome:
        producer, patterns = self._intent.producer, self._intent.step.artifacts
        if not patterns:
            return outcome
        stored = await catalog.of_run(self._runs.db, producer.run, producer.step, producer.attempt)
        report = pod.collected
        outcome = outcome.with_artifacts(stored, [patterns[at] for at in report.unmatched])
        return outcome.with_fault(report.fault) if report.fault else outcome

    async def _clean_up(self) -> None:
        with contextlib.suppress(Outdated):
            await self._kube.delete(Kind.JOB, self._name)
        if self._intent.step.artifacts:
            await grants.revoke(self._runs.db, self._intent.producer)
        lost_at = time.monotonic() + LOST_POD_SECONDS
        while time.monotonic() < lost_at and (pod := await self._pod()) and not pod.is_over:
            await self._news.changed.wait(STARTING_SECONDS)
        pause = COLLECTION_SECONDS
        for kind in (Kind.SECRET, Kind.JOB):
            while await self._kube.find(kind, self._name):
                await self._news.changed.wait(pause)
                pause = min(pause * 2, RUNNING_SECONDS)

    async def _pod(self) -> StepPod | None:
        pods = await self._kube.list(Kind.POD, matching({JOB_LABEL: self._name}))
        return next(map(StepPod, pods.values()), None)
