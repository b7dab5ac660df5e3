"""Claims that every replica shares. Each lasts for its own lifetime, by the database's clock."""

from datetime import timedelta

from memql.store.database import Database
from memql.store.pruning import delete_in_batches
from memql.store.sql import statements

SQL = statements(__file__)


async def claim(db: Database, name: str, key: str, claimant: str, lifetime: timedelta) -> bool:
    """Wins if the claim is free or has expired. Its claimant wins again, without extending it."""
    return bool(await db.pool.fetchval(SQL["claim"], name, key, claimant, lifetime))


async def prune(db: Database) -> None:
    """Removes expired claims alone, so age never cuts a long one short."""
    await delete_in_batches(db, SQL["prune"])
