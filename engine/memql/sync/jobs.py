"""Asks for a backfill or a reconcile, which the connector's drain then runs, and reports on it."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from memql.errors import Conflict, NotFound
from memql.language.values import Payload
from memql.store.database import Connection, Database
from memql.store.hints import notify
from memql.store.sql import statements

Kind: TypeAlias = Literal["backfill", "reconcile"]

SQL = statements(__file__)


@dataclass(frozen=True, slots=True)
class Order:
    kind: Kind | Literal["poll"]
    restart: bool = False
    """Forgets where a failed backfill had got to."""
    dry_run: bool = False
    force: bool = False
    """Believes an empty listing, and versions that have gone back."""


def topic(connector: str) -> str:
    return f"jobs {connector}"


async def request(db: Database, connector: str, kind: Kind, *, key: str) -> None:
    """For each domain that has not been asked under this key."""
    async with db.transaction() as connection:
        for concept, direction in await connection.fetch(SQL["unasked"], connector, kind, key):
            if kind == "reconcile" or direction == "inbound":
                await place(connection, connector, concept, Order(kind))
                await notify(connection, topic(connector))


async def place(connection: Connection, connector: str, concept: str, order: Order) -> int:
    """In a transaction. Gives the id of a job that will do, which may be one already there.

    A running backfill will do. A running reconcile will not: it may have passed what has changed.
    """
    await connection.execute(SQL["lock_domain"], connector, concept)
    alike = (connector, concept, order.kind, order.dry_run, order.force)
    latest = await connection.fetchrow(SQL["latest"], *alike)
    if latest is None:
        job = await connection.fetchval(SQL["add"], *alike)
    elif order.restart and latest["finished_at"] is None:
        job = await connection.fetchval(SQL["rewind"], latest["id"])
    elif latest["status"] == "queued" or (order.kind, latest["status"]) == ("backfill", "running"):
        job = latest["id"]
    elif (order.kind, latest["status"]) == ("backfill", "failed") and not order.restart:
        job = await connection.fetchval(SQL["resume"], latest["id"])
    else:
        job = await connection.fetchval(SQL["add"], *alike)
    if job is None:
        message = f"a backfill of {concept} is running; let it end before you restart it"
        raise Conflict("backfill_running", message)
    return int(job)


async def show(db: Database, job: int) -> Payload:
    shown: Payload | None = await db.pool.fetchval(SQL["show"], job) if 0 < job < 2**63 else None
    if shown is None:
        raise NotFound("job_not_found", f"there is no sync job {job}; its domain may have ended")
    return shown
