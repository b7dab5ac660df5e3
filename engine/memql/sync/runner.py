"""Runs one domain's jobs, one at a time: those asked for, and those that have come due."""

import itertools
import logging
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Final

from asyncpg import DeadlockDetectedError, Record

from memql.store.database import is_outage
from memql.store.fences import LeaseLost, ProgramReplaced
from memql.store.sql import statements
from memql.sync import jobs, timeline
from memql.sync.contract import ConnectorError, Domain, NotServed
from memql.sync.copies import check_copies
from memql.sync.gate import Gate
from memql.sync.mirror import Mirror
from memql.sync.progress import Paused, Progress
from memql.sync.sweep import Sweep
from memql.sync.term import Term

SQL = statements(__file__)
OVERLAP: Final = timedelta(minutes=2)
"""How far a poll reaches back, for the origin's clock and for its transactions still open."""
LONGEST_RETRY: Final = timedelta(minutes=1)
log = logging.getLogger(__name__)


class Runner:
    def __init__(self, term: Term, gate: Gate, mirror: Mirror, domain: Domain) -> None:
        self._term, self._gate, self._mirror, self._domain = term, gate, mirror, domain
        self._is_mirror = mirror.serves(domain.concept)
        self._unserved: set[str] = set()
        """Kinds of job that this binding has declined. The next one may not."""

    async def run(self) -> None:
        term, concept = self._term, self._domain.concept
        with term.store.hints.watch(jobs.topic(term.name)) as signal:
            while True:
                history = await term.store.db.pool.fetch(SQL["jobs"], term.name, concept)
                job = None if history[0]["paused"] else await self._next(history)
                if job is None:
                    await signal.wait(term.settings.poll_seconds)
                else:
                    await self._run(job, history)

    async def _next(self, history: Sequence[Record]) -> int | None:
        for status in ("running", "queued"):
            if waiting := [job["id"] for job in history if job["status"] == status]:
                return int(min(waiting))
        for order in (jobs.Order("backfill"), jobs.Order("reconcile"), jobs.Order("poll")):
            if order.kind not in self._unserved and self._is_due(order.kind, history):
                async with self._term.transaction() as transaction:
                    connection, concept = transaction.connection, self._domain.concept
                    return await jobs.place(connection, self._term.name, concept, order)
        return None

    def _is_due(self, kind: str, history: Sequence[Record]) -> bool:
        now, domain = history[0]["now"], self._domain
        past = [job for job in history if job["kind"] == kind and not job["dry_run"]]
        if kind == "backfill":
            if not self._is_mirror:
                return False
            if not past or past[0]["mapping"] != domain.mapping or past[0]["status"] == "skipped":
                return True
            failures = len(list(itertools.takewhile(lambda job: job["status"] == "failed", past)))
            wait = min(timedelta(seconds=self._term.settings.backoff(failures)), LONGEST_RETRY)
            return failures > 0 and bool(now >= past[0]["finished_at"] + wait)

        every = domain.reconcile_every if kind == "reconcile" else domain.poll_every
        if not every or (kind == "poll" and not (self._is_mirror and _read_up_to(history))):
            return False
        if past and past[0]["status"] == "failed":
            every = min(every, 5 * LONGEST_RETRY)
        return bool(now >= (past[0]["finished_at"] if past else history[0]["created_at"]) + every)

    async def _run(self, job_id: int, history: Sequence[Record]) -> None:
        term = self._term
        job = await Progress.start(term, self._gate, job_id, self._domain.mapping)
        read_up_to = _read_up_to(history) if job.kind == "poll" else None
        try:
            if self._is_mirror:
                await Sweep(job, self._mirror, read_up_to and read_up_to - OVERLAP).run()
            else:
                await check_copies(job)
        except Paused:
            return
        except NotServed as error:
            self._unserved.add(job.kind)
            await job.finish("skipped", error)
        except (LeaseLost, ProgramReplaced, DeadlockDetectedError):
            raise
        except Exception as error:
            if is_outage(error):
                raise
            why = error if isinstance(error, ConnectorError) else repr(error)
            log.warning("%s of %s failed: %s", job.kind, job.concept, self._gate.redact(why))
            await job.finish("failed", why)
        else:
            await job.finish("complete", None)
        if job.kind != "poll":
            term.store.hints.send(timeline.topic(term.name))


def _read_up_to(history: Sequence[Record]) -> datetime | None:
    """The mirror has every change from before the start of the last listing that was completed."""
    complete = (job for job in history if job["status"] == "complete" and not job["dry_run"])
    return max((job["started_at"] for job in complete), default=None)
