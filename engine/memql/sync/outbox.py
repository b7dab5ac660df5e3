"""An operator's side of the outbox: looking at it, and deciding about dead letters."""

from dataclasses import dataclass
from typing import Final

from asyncpg import Record

from memql.errors import Conflict, NotFound
from memql.language.values import Payload
from memql.store.database import Database
from memql.store.outbox import topic
from memql.store.sql import statements
from memql.store.store import Store
from memql.sync import queue

SQL = statements(__file__)
UNDELIVERED: Final = ("pending", "delivering", "failed", "dead", "discarded", "superseded")


@dataclass(frozen=True, slots=True)
class Selection:
    """None matches anything."""

    connector: str | None = None
    concept: str | None = None
    entry_id: str | None = None


async def entries(db: Database, among: Selection, status: str | None, limit: int) -> list[Payload]:
    statuses = [status] if status else UNDELIVERED
    rows = await db.pool.fetch(SQL["list"], among.connector, among.concept, limit, statuses)
    return [entry for (entry,) in rows]


async def retry(store: Store, among: Selection) -> Payload:
    """An entry whose row has a later version is superseded: sending it would undo that one."""
    retried = superseded = 0
    for group in await _dead(store.db, among):
        async with store.db.transaction() as connection:
            await connection.execute(queue.SQL["lock"], group["target"])
            superseded += len(await connection.fetch(SQL["supersede"], *group))
            retried += len(await connection.fetch(SQL["revive"], *group))
        store.hints.send(topic(group["target"]))
    return {"retried": retried, "superseded": superseded}


async def discard(db: Database, among: Selection, reason: str | None) -> Payload:
    discarded = 0
    for group in await _dead(db, among):
        discarded += len(await db.pool.fetch(SQL["discard"], *group, reason))
    return {"discarded": discarded}


async def _dead(db: Database, among: Selection) -> list[Record]:
    groups = await db.pool.fetch(SQL["dead"], among.connector, among.concept, among.entry_id)
    if groups or among.entry_id is None:
        return groups
    status = await db.pool.fetchval(SQL["status"], among.entry_id)
    if status in (None, "dead"):
        message = f"no such outbox entry as {among.entry_id}; memql outbox list shows the ids"
        raise NotFound("entry_not_found", message)
    message = f"the entry {among.entry_id} is {status}; only a dead one is retried or discarded"
    raise Conflict("entry_not_dead", message, entryStatus=status)
