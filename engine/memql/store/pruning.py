"""Deletes old records in batches, so that no statement holds many locks or runs for long."""

from typing import Final

from memql.store.database import Database

BATCH: Final = 1000


async def delete_in_batches(
    db: Database, statement: str, *args: object, batch: int | None = None
) -> None:
    """The statement's last parameter is the most to delete, and it gives how many it did."""
    batch = batch or BATCH
    while await db.pool.fetchval(statement, *args, batch) == batch:
        pass
