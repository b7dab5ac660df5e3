"""The step runner of `memql dev`: each command is a process in a temporary directory."""

import asyncio
import contextlib
import secrets
import socket
import tempfile
from pathlib import Path
from typing import BinaryIO, Final
from uuid import UUID

from memql.effects.artifacts.store import Artifacts
from memql.errors import Conflict, MemqlError
from memql.pipelines.collecting import collect
from memql.pipelines.credentials import SecretLookup
from memql.pipelines.intents import UNCERTAIN, Intent, Intents
from memql.pipelines.local.process import READ_BYTES, Process
from memql.pipelines.logs import StepLog
from memql.pipelines.runs import INTENTS_TOPIC, Runs
from memql.pipelines.source.access import repository_of
from memql.pipelines.steps import Outcome
from memql.resources.pipeline import Fault

POLL_SECONDS: Final = 2
MAX_RUNNING: Final = 32
FIRST_LOOK: Final = 0.002
LONGEST_LOOK: Final = 0.1
"""A process that another engine started can only be watched, and most commands end quickly."""
CLOSE_SECONDS: Final = 2


class LocalRunner:
    def __init__(self, runs: Runs, artifacts: Artifacts, secrets: SecretLookup) -> None:
        self.runs = runs
        self.artifacts = artifacts
        self.secrets = secrets
        self.intents = Intents(runs)
        self.processes: dict[tuple[UUID, str], Process] = {}
        """By run and place."""

    async def serve(self) -> None:
        """Leaves the processes running if it is cancelled, since it may be about to adopt them."""
        jobs: dict[tuple[UUID, str], tuple[_Job, asyncio.Task[None]]] = {}
        with self.runs.hints.watch(INTENTS_TOPIC) as news:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    jobs = {key: found for key, found in jobs.items() if not found[1].done()}
                    for intent in await self.intents.take():
                        key = intent.run, intent.step.key
                        has_room = len(jobs) < MAX_RUNNING or intent.stop or intent.place
                        if key in jobs:
                            jobs[key][0].update(intent)
                        elif has_room:
                            job = _Job(self, intent)
                            jobs[key] = job, tasks.create_task(job.run())
                            jobs[key][1].add_done_callback(lambda _: news.set())
                    await news.wait(POLL_SECONDS)

    async def close(self) -> None:
        """Cancels the runs whose steps it must kill. A step that has ended is left as it is."""
        going = {key: one for key, one in self.processes.items() if one.exit_code is None}
        for process in going.values():
            process.kill()
            process.remove()
        with contextlib.suppress(Exception):  # if the database is away, they end as uncertain
            async with asyncio.timeout(CLOSE_SECONDS):
                for run_id in {run_id for run_id, _ in going}:
                    await self.runs.cancel(run_id, "the stop of memql dev")


class _Job:
    def __init__(self, runner: LocalRunner, intent: Intent) -> None:
        self._runner = runner
        self._intent = intent
        self._stop = intent.stop
        self._cloning: asyncio.Timeout | None = None

    def update(self, intent: Intent) -> None:
        self._stop = intent.stop
        if self._stop and self._cloning and not self._cloning.expired():
            self._cloning.reschedule(0)

    async def run(self) -> None:
        runner, intent = self._runner, self._intent
        fresh = str(Path(tempfile.gettempdir(), f"memql-step-{secrets.token_hex(8)}"))
        place = await runner.intents.launch(intent, fresh)
        process = runner.processes.setdefault((intent.run, place), Process(Path(place)))
        if intent.outcome is None:
            is_lost = place != fresh and not process.directory.exists()
            outcome = self._stop or UNCERTAIN if is_lost else await self._outcome(process)
            where = {"where": socket.gethostname()}
            await runner.intents.record(intent, outcome.model_copy(update=where))
        process.kill()
        await asyncio.to_thread(process.remove)
        await runner.intents.release(intent)
        del runner.processes[intent.run, place]

    async def _outcome(self, process: Process) -> Outcome:
        try:
            is_adopted = process.has_started
            hidden = process.secrets if is_adopted else self._intent.secrets(self._runner.secrets)
            log = StepLog(self._runner.runs, self._intent, hidden.values())
            if not is_adopted:
                await self._prepare(process, log)
                if self._stop:
                    return self._stop
                process.start(self._intent.step.argv, self._intent.environment(), hidden)
            await self._runner.intents.start(self._intent)
            outcome = await self._watch(process, log)
            process.kill()
            while await _copy_output(process, log, is_last=True):
                pass
        except MemqlError as error:
            process.kill()
            return Outcome.of_error(error)
        if outcome.exit_code is None:
            return outcome
        return log.masked_outcome(await self._keep_artifacts(process, outcome))

    async def _prepare(self, process: Process, log: StepLog) -> None:
        intent = self._intent
        await asyncio.to_thread(process.prepare)
        if names := ", ".join(service.name for service in intent.step.services):
            await log.say(f"memql dev starts no services, so this step runs without: {names}")
        if intent.source and intent.trigger.sha and not self._stop:
            await self._runner.intents.note_waiting(intent, "cloning")
            try:
                async with asyncio.timeout(intent.step.timeout_seconds) as self._cloning:
                    repository = await repository_of(intent.source, self._runner.secrets, True)
                    await repository.checkout(intent.trigger.sha, process.workspace)
            except TimeoutError:
                self._stop = self._stop or self._timed_out()
            except MemqlError as error:
                raise Conflict("pipeline_clone_failed", error.message) from None
            finally:
                self._cloning = None

    async def _watch(self, process: Process, log: StepLog) -> Outcome:
        while True:
            is_alive, seconds = process.is_alive, process.seconds
            if (exit_code := process.exit_code) is not None:
                return Outcome.of_exit(exit_code)
            if self._stop or not is_alive:
                return self._stop or UNCERTAIN
            if seconds > self._intent.step.timeout_seconds:
                return self._timed_out()
            if not await _copy_output(process, log):
                await asyncio.sleep(min(FIRST_LOOK + seconds / 10, LONGEST_LOOK))

    async def _keep_artifacts(self, process: Process, outcome: Outcome) -> Outcome:
        intent, stored, unmatched = self._intent, [], list[str]()
        try:
            files, unmatched = await asyncio.to_thread(
                collect, process.workspace, intent.step.artifacts
            )
            for path, file in files.items():
                with _opened(file, path) as content:
                    put = self._runner.artifacts.put_file(intent.producer, path, content)
                    stored.append(await put)
        except MemqlError as error:
            outcome = outcome.with_fault(Fault(code=error.code, message=error.message))
        return outcome.with_artifacts(stored, unmatched)

    def _timed_out(self) -> Outcome:
        message = f"the step took over {self._intent.step.timeout_seconds:g} s; raise its timeout"
        return Outcome(status="failed", code="pipeline_step_timeout", message=message)


async def _copy_output(process: Process, log: StepLog, *, is_last: bool = False) -> bool:
    """Answers whether more is ready."""
    if log.is_full:
        process.drop_output()
        return False
    offset = int(log.cursor or 0)
    output = process.output(offset)
    has_more = len(output) == READ_BYTES
    end = len(output) if is_last and not has_more else log.whole_part(output)
    await log.append(output[:end], str(offset + end))
    return has_more and end > 0


def _opened(file: Path, path: str) -> BinaryIO:
    try:
        return file.open("rb")
    except OSError as error:
        message = f"cannot read the artifact {path!a}: {error.strerror}"
        raise Conflict("pipeline_artifact_invalid", message) from None
