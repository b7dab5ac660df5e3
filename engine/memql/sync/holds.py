"""After a restore, delivery is held until an operator has seen how each target differs."""

from collections.abc import Collection

from memql.errors import Conflict
from memql.language.values import Payload
from memql.store.database import Database
from memql.store.outbox import topic
from memql.store.sql import statements
from memql.store.store import Store
from memql.sync import queue

SQL = statements(__file__)


async def status(db: Database) -> Payload:
    found: Payload = await db.pool.fetchval(SQL["status"])
    return found


async def release(
    store: Store, connector: str, concepts: Collection[str], discard: bool
) -> Payload:
    async with store.db.transaction() as connection:
        await connection.execute(queue.SQL["lock"], connector)
        held = {
            hold["conceptId"]: hold["compared"]
            for hold in (await connection.fetchval(SQL["status"]))["held"]
            if hold["connector"] == connector and hold["conceptId"] in concepts
        }
        if unseen := [concept for concept, compared in held.items() if not compared]:
            raise Conflict(
                "difference_unseen",
                f"{connector} may hold newer data for {', '.join(unseen)}; "
                f"first see how it differs, with memql sync reconcile {connector} --dry-run",
            )
        released = list(held)
        discarded = await connection.fetchval(SQL["discard"], connector, released) if discard else 0
        await connection.execute(SQL["release"], connector, released)
    store.hints.send(topic(connector))
    return {"released": released, "discarded": discarded}
