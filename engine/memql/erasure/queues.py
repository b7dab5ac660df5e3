"""Takes a row out of the queues and records of data sync."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Final

from memql.erasure import journals
from memql.erasure.clues import Clues
from memql.language.concepts import Concept
from memql.language.values import Payload
from memql.store.sql import statements
from memql.store.writer import Transaction

SQL: Final = statements(__file__)
REQUEST: Final = "v1:platform:inboundRequest"
STATE: Final = "v1:platform:syncState"
CLOCK_SKEW: Final = timedelta(hours=1)
"""A run starts by its engine's clock, and a webhook is received by the database's."""


async def forget(
    transaction: Transaction, concept: Concept, row_id: str, tombstone: int, clues: Clues
) -> Payload:
    """Every version before the one numbered `tombstone` is being erased."""
    connection, row = transaction.connection, (concept.id, row_id)
    webhooks = await forget_webhooks(transaction, *row, clues.values)
    await connection.execute(SQL["drop_refetches"], *row)
    await connection.execute(SQL["lock_outbox"], *row)
    entries = await connection.fetchval(SQL["supersede"], *row, tombstone)
    await connection.execute(SQL["blank_errors"], *row, clues.values)
    await connection.execute(SQL["blank_timelines"], STATE, concept.connectors)
    return {"webhooks": webhooks, "outboxEntries": entries}


async def forget_webhooks(
    transaction: Transaction, concept_id: str, row_id: str, values: Sequence[str] = ()
) -> int:
    """A request keeps its id, so that a redelivery is still known and stores nothing."""
    connection = transaction.connection
    blanked = await connection.fetch(SQL["blank_webhooks"], f"{concept_id}:{row_id}", values)
    if blanked:
        ids = [f"{REQUEST}:{request['id']}" for request in blanked]
        since = min(request["received_at"] for request in blanked) - CLOCK_SKEW
        await journals.forget_triggers(transaction, ids, since)
    await connection.execute(SQL["drop_set_aside"], concept_id, row_id)
    return len(blanked)
