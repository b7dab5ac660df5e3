"""Hints cross replicas, and one that is lost costs nothing but time."""

import asyncio

from memql.coordination.services import supervise
from memql.store.hints import Hints

LONG = 3600


async def test_a_hint_reaches_another_replica_also_after_its_connection_has_died(db):
    sender, receiver = Hints(db), Hints(db)
    with sender.watch("work") as sent, receiver.watch("work") as received:
        running = asyncio.gather(*(supervise("hints", each.run) for each in (sender, receiver)))
        for _ in range(2):
            # Each connection begins by waking its waiters, for whatever they may have missed.
            await asyncio.gather(sent.wait(LONG), received.wait(LONG))
            sender.send("work")
            await asyncio.gather(sent.wait(LONG), received.wait(LONG))
            await db.pool.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
                "WHERE datname = current_database() AND pid <> pg_backend_pid()"
            )
            for each in (sender, receiver):
                each.send("a ping, which finds the connection dead")
    running.cancel()
