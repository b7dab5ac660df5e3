"""Enforces `@retention`: expired versions leave history, for the archive or for good."""

import asyncio
from datetime import datetime, timedelta
from typing import Final

from memql.language.actors import system_actor
from memql.language.concepts import Concept, Retention
from memql.store.reads import changes
from memql.store.relations import relation
from memql.store.sql import statements
from memql.store.store import Store
from memql.store.writes import Change, Stored, Write, emptied

SQL = statements(__file__)
BATCH: Final = 1000
SHORTEST_PAUSE: Final = timedelta(seconds=1)
LONGEST_PAUSE: Final = timedelta(hours=1)


async def enforce(store: Store, concept: Concept, retention: Retention) -> None:
    """Sweeps for ever. A version outlives its ttl by at most a tenth, within the pause's bounds."""
    pause = min(max(retention.ttl / 10, SHORTEST_PAUSE), LONGEST_PAUSE)
    while True:
        await sweep(store, concept, retention)
        await asyncio.sleep(pause.total_seconds())


async def sweep(store: Store, concept: Concept, retention: Retention) -> None:
    cutoff = await store.db.pool.fetchval(SQL["cutoff"], retention.ttl)
    # What a mirror holds now is its origin's to decide.
    if not retention.keep_latest and concept.data_state != "mirror":
        await _retire_rows(store, concept, cutoff)
    after: tuple[str, int] | None = ("", 0)
    expire = SQL["expire"].format(rows=relation(concept.id))
    while after:
        last = await store.db.pool.fetchrow(
            expire, concept.id, cutoff, *after, BATCH, retention.archive
        )
        after = (last["id"], last["version"]) if last else None
    await changes.prune(store.db, concept.id, cutoff)


async def _retire_rows(store: Store, concept: Concept, cutoff: datetime) -> None:
    """An empty tombstone keeps the row's version number, so that no outbox key is used twice."""

    def retire(_: Concept, stored: Stored | None) -> Change | None:
        if stored and not stored.retired and stored.created_at < cutoff:
            return Change(emptied(concept, stored.payload), retired=True)
        return None

    actor, after = system_actor("retention"), ""
    listing = SQL["expired_rows"].format(rows=relation(concept.id))
    while rows := await store.db.pool.fetch(listing, cutoff, after, BATCH):
        writes = [
            Write(concept.id, row["id"], actor, retire, {"kind": "retention"}) for row in rows
        ]
        await asyncio.gather(*map(store.writer.submit, writes))
        after = rows[-1]["id"]
