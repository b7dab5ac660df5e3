"""Notices that the database is a restored one. What follows from that is in 0012_restore.sql."""

import asyncio
import logging
from typing import Final

from memql.store.database import Database

POLL_SECONDS: Final = 1
log = logging.getLogger(__name__)


async def notice(db: Database) -> None:
    if restore := await db.pool.fetchval("SELECT memql.notice_restore()"):
        log.warning(
            "the database was restored (%s): mirrors reconcile, and delivery is held; "
            "run memql restore status",
            restore,
        )


async def watch(db: Database) -> None:
    """The same address may come to lead to another database while an engine runs."""
    while True:
        await asyncio.sleep(POLL_SECONDS)
        await notice(db)


async def declare(db: Database) -> str:
    """For a restore that leaves no trace. Gives its id."""
    restore: str = await db.pool.fetchval("SELECT memql.declare_restore()")
    return restore
