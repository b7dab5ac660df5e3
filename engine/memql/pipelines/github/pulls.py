"""Pull requests, as GitHub's webhooks and its API both describe them."""

from datetime import datetime

import msgspec

from memql.pipelines.records import Run, Trigger
from memql.pipelines.runs import Runs
from memql.store.sql import statements
from memql.sync.texts import printable

SQL = statements(__file__)


class Home(msgspec.Struct):
    id: int


class End(msgspec.Struct):
    ref: str
    sha: str
    repo: Home | None
    """None once a fork is deleted."""


class Pull(msgspec.Struct):
    number: int
    title: str
    head: End
    base: End
    updated_at: datetime

    @property
    def trigger(self) -> Trigger:
        return Trigger(
            event="pull_request",
            sha=self.head.sha,
            branch=printable(self.head.ref, 255),
            base=self.base.sha,
            pull_request=self.number,
            title=printable(self.title),
            is_fork=self.head.repo is None or self.head.repo != self.base.repo,
        )


async def supersede(runs: Runs, run: Run, pull: Pull, replaced: str | None = None) -> None:
    """Cancels the pull request's runs of older heads, of which `replaced` is known to be one.

    News can come out of order, so a run that opened after GitHub described `pull` is left alone.
    """
    facts = (run.pipeline, pull.number, pull.head.sha, replaced, pull.updated_at)
    for older in await runs.db.pool.fetchval(SQL["older"], *facts):
        await runs.cancel(older, f"the newer commit {pull.head.sha[:12]}")
