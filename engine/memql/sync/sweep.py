"""Reads an origin's listing into its mirror: a backfill, a poll, or a reconcile."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Sequence
from datetime import datetime
from typing import Final

from memql.language.values import identity
from memql.store.relations import relation
from memql.store.sql import statements
from memql.store.writer import Transaction
from memql.sync.contract import ConnectorError, Gone, Page, Permanent, Ref
from memql.sync.gate import batches
from memql.sync.guard import Source, learned_at, micros
from memql.sync.mirror import Mirror, News, is_row_id, shown_id
from memql.sync.progress import Progress
from memql.sync.term import outward
from memql.sync.texts import printable

SQL = statements(__file__)
ABSENT_BATCH: Final = 100_000
RETIRE_BATCH: Final = 500
WEBHOOK_POLL_SECONDS: Final = 0.1


class Sweep:
    def __init__(self, job: Progress, mirror: Mirror, since: datetime | None) -> None:
        self._job, self._mirror, self._since = job, mirror, since
        self._term = job.term
        self._rows = relation(job.concept)
        self._can_get = job.gate.connector.can_get(job.concept)

    async def run(self) -> None:
        job = self._job
        if job.kind == "reconcile":
            await self._await_webhooks()
        if not job.listings:
            await self._list()
        if job.kind == "reconcile":
            await self._retire_unlisted()
        if job.kind != "poll" and not job.dry_run:
            async with job.step() as transaction:
                await transaction.connection.execute(
                    SQL["clear_set_aside"], self._term.name, job.concept, job.started_at
                )

    async def _await_webhooks(self) -> None:
        """Old news that was applied behind the sweep would be left for the next one to correct."""
        pool, asked = self._term.store.db.pool, (self._term.name, self._job.started_at)
        while await pool.fetchval(SQL["webhooks_wait"], *asked):  # noqa: ASYNC110 (no hint is sent)
            await asyncio.sleep(WEBHOOK_POLL_SECONDS)

    async def _list(self) -> None:
        """Only the first listing is taken in. A second is there to see what the first missed."""
        job = self._job
        async with contextlib.aclosing(self._pages()) as pages:
            async for page, source in pages:
                async with job.step() as transaction:
                    if not job.listings:
                        news = [News(record, source, job.dry_run) for record in page.records]
                        await self._take(transaction, news)
                    if job.kind == "reconcile":
                        ids = [record.id for record in page.records if is_row_id(record.id)]
                        await transaction.connection.execute(SQL["listed"], job.id, ids)
                        job.counts["nameless"] += sum(not record.id for record in page.records)
                    job.cursor = page.cursor
                    job.listings += page.cursor is None

    async def _pages(self) -> AsyncGenerator[tuple[Page, Source], None]:
        """Reads each page while the one before it is being written."""
        reading = asyncio.create_task(self._page(self._job.cursor))
        try:
            while True:
                page, source = await reading
                if page.cursor is not None:
                    reading = asyncio.create_task(self._page(page.cursor))
                yield page, source
                if page.cursor is None:
                    return
        finally:
            if not reading.cancel() and not reading.cancelled():
                reading.exception()  # that of a page which nobody wants now

    async def _page(self, cursor: str | None) -> tuple[Page, Source]:
        job = self._job

        async def read() -> tuple[Page, Source]:
            await job.gate.ready()
            source = Source("listing", micros(await self._term.now()), force=job.force)
            return await job.gate.page(job.concept, cursor, self._since), source

        page, source = await job.patiently(read)
        if cursor is not None and page.cursor == cursor:
            raise ConnectorError("the listing is going in circles: a page named itself as the next")
        return page, source

    async def _take(self, transaction: Transaction, news: Sequence[News]) -> None:
        job = self._job
        await (self._mirror.judge if job.dry_run else self._mirror.take)(
            transaction, news, job.kind
        )
        job.counts["checked"] += len(news)
        job.counts.update(
            item.outcome for item in news if not job.dry_run or item.outcome != "applied"
        )
        for item in news:
            if bad := item.rejection:
                job.differs(
                    shown_id(bad.id), "rejected", filter(None, [bad.field]), error=bad.message
                )
            elif job.kind == "reconcile" and (how := _drift(item)):
                job.counts["drift"] += 1
                job.differs(shown_id(item.change.id), how, _changed_fields(item))

    async def _retire_unlisted(self) -> None:
        """Absence from one listing proves nothing, since pages shift while they are read."""
        job = self._job
        absent = await self._unlisted("")
        if absent and not job.force:
            self._require_proof(len(absent))
        if absent and not self._can_get and job.listings < 2:
            await self._list()
            absent = await self._unlisted("")
        while absent:
            for ids in batches(absent, RETIRE_BATCH):
                news = await self._confirm(ids)
                async with job.step() as transaction:
                    await self._take(transaction, news)
            absent = await self._unlisted(absent[-1]) if len(absent) == ABSENT_BATCH else []

    def _require_proof(self, absent: int) -> None:
        """Wrong credentials can make an origin look empty to `get` as well."""
        counts = self._job.counts
        listed = counts["checked"] - counts["nameless"]
        if not listed and not (absent == 1 and self._can_get):
            raise Permanent(
                "the origin listed nothing while the mirror has rows, so none was deleted; "
                "if it really is empty, run memql sync reconcile --force"
            )
        if counts["nameless"] and not self._can_get:
            raise Permanent("some listed records have no id, so no absent row was deleted")

    async def _unlisted(self, after: str) -> list[str]:
        job = self._job
        rows = await self._term.store.db.pool.fetch(
            SQL["unlisted"].format(rows=self._rows), job.id, after, job.started_at, ABSENT_BATCH
        )
        return [row_id for (row_id,) in rows]

    async def _confirm(self, ids: Sequence[str]) -> list[News]:
        job = self._job
        if not self._can_get:
            source = Source("listing", micros(job.started_at))
            return [News(Gone(job.concept, row_id), source, job.dry_run) for row_id in ids]
        concept = self._term.concepts[job.concept]
        rows = await self._term.store.db.pool.fetch(SQL["payloads"].format(rows=self._rows), ids)
        refs = [Ref(concept.id, row_id, outward(concept, payload)) for row_id, payload in rows]
        source = Source("fetch", micros(await self._term.now()), force=job.force)
        return [News(answer, source, job.dry_run) for answer in await job.fetch(refs)]


def _drift(item: News) -> str | None:
    """How the mirror was wrong. Being ahead of a read that began before its news is not wrong."""
    found = item.found
    if item.outcome == "applied":
        if item.payload is None:
            return "deleted"
        return "changed" if found and not found.retired else "missing"
    if item.outcome == "stale" and found and learned_at(found) < item.source.at:
        return "older"
    return None


def _changed_fields(item: News) -> list[str]:
    if item.found is None or item.found.retired or item.payload is None:
        return []
    ours, theirs = item.found.payload, item.payload
    return [
        printable(name)
        for name in {*ours, *theirs}
        if identity(ours.get(name)) != identity(theirs.get(name))
    ]
