"""Keeps one GitHub check run in step with each run.

A run only notes that a report is owed, so nothing that GitHub does can stop or slow it. A replica
then claims the note and sends the run as it stands by then, until GitHub has taken it.
"""

import asyncio
import logging
from datetime import timedelta
from typing import Final, Literal, TypeAlias
from uuid import UUID

import prometheus_client

from memql.effects.contract import OutcomeUnknown
from memql.effects.github.checks import CreateCheck
from memql.effects.github.replies import RateLimited
from memql.effects.ledger import Ledger
from memql.errors import Forbidden, MemqlError
from memql.language.actors import Actor
from memql.pipelines import logs
from memql.pipelines.credentials import SecretLookup
from memql.pipelines.github.check_text import check_fields, failed_steps
from memql.pipelines.records import Run
from memql.pipelines.runs import Runs
from memql.pipelines.settings import PipelineSettings
from memql.pipelines.source.access import github_of
from memql.settings import read_settings
from memql.store.sql import statements

Result: TypeAlias = Literal["written", "refused", "unavailable"]

SQL = statements(__file__)
TOPIC: Final = "pipeline reports"
ACTOR: Final = Actor("system:pipelines", "reader", internal=True)
AT_ONCE: Final = 4
IDLE_SECONDS: Final = 30
LONGEST_WAIT_SECONDS: Final = 600
PATIENCE: Final = timedelta(hours=24)
REFUSALS: Final = frozenset(
    {"github_forbidden", "github_not_found", "github_refused", "github_moved"}
)
"""Asking again would get the same answer, and spend the rate limit on it."""
REPORTS: Final = prometheus_client.Counter(
    "memql_pipeline_reports_total", "Reports to GitHub check runs.", ["pipeline", "outcome"]
)

log = logging.getLogger(__name__)


class Checks:
    def __init__(self, runs: Runs, ledger: Ledger, secrets: SecretLookup) -> None:
        self._runs = runs
        self._pool = runs.db.pool
        self._ledger = ledger
        self._secrets = secrets
        self._request_seconds = read_settings(PipelineSettings).request_seconds

    async def report(self, run: Run) -> None:
        source = run.spec.source
        if run.trigger.sha and source and source.on_github and source.secret_ref:
            await self._pool.execute(SQL["ask"], run.id)
            self._runs.hints.send(TOPIC)

    async def serve(self) -> None:
        """A claim outlasts its report by a request's time, so no old one lands after a newer."""
        seconds = 4 * self._request_seconds
        with self._runs.hints.watch(TOPIC) as asked:
            while True:
                due = await self._pool.fetch(SQL["claim"], AT_ONCE, seconds + self._request_seconds)
                async with asyncio.TaskGroup() as tasks:
                    for run_id, revision, attempts in due:
                        tasks.create_task(self._settle(run_id, revision, attempts, seconds))
                if not due:
                    await asked.wait(await self._pool.fetchval(SQL["wait"], IDLE_SECONDS))

    async def _settle(self, run_id: UUID, revision: int, attempts: int, seconds: float) -> None:
        run = await self._runs.get(run_id)
        result: Result = "written"
        wait = min(2.0 ** min(attempts - 1, 10), LONGEST_WAIT_SECONDS)
        try:
            async with asyncio.timeout(seconds):
                await self._write(run)
        except (MemqlError, OutcomeUnknown, TimeoutError) as error:
            is_refusal = isinstance(error, MemqlError) and error.code in REFUSALS
            result = "refused" if is_refusal else "unavailable"
            if isinstance(error, RateLimited):
                wait = error.seconds
            elif not isinstance(error, MemqlError):  # it may yet land
                wait = max(wait, self._request_seconds)
            log.warning("the check of run %s is not written: %s", run_id, str(error) or "timed out")
        REPORTS.labels(run.pipeline, result).inc()
        is_over = result != "unavailable"
        await self._pool.execute(SQL["settle"], run_id, revision, is_over, wait, PATIENCE)

    async def _write(self, run: Run) -> None:
        """Named for the Pipeline, which a pull request cannot change and a refused run has too."""
        assert run.spec.source and run.trigger.sha
        github = github_of(run.spec.source, self._secrets)
        if github is None:
            raise Forbidden("github_forbidden", "the source's Secret holds no GitHub App")
        create = CreateCheck(github, f"MemQL / {run.pipeline}", run.trigger.sha, str(run.id))
        check = await self._ledger.carry_out(f"pipeline run {run.id} check", create, ACTOR)
        keys = (record.step.key for record in failed_steps(run))
        tails = {key: await logs.tail(self._runs.db, run.id, key) for key in keys}
        await github.write(object, "PATCH", f"check-runs/{check}", check_fields(run, tails))
