"""One erasure. It is all in one transaction, so it happens whole or not at all."""

from typing import Final

from memql.erasure import clues, journals, queues, reviews
from memql.errors import MemqlError
from memql.language.actors import Actor, connector_actor, system_actor
from memql.language.concepts import Concept
from memql.language.values import Payload, Row
from memql.store import events
from memql.store.relations import relation
from memql.store.sql import statements
from memql.store.store import audit_write
from memql.store.writer import Transaction
from memql.store.writes import Change, Stored, Write, emptied

SQL: Final = statements(__file__)


async def lock(transaction: Transaction, concept: Concept, row_id: str) -> bool:
    """Holds off the row's writers, and says whether it is live."""
    statement = SQL["lock"].format(rows=relation(concept.id))
    return bool(await transaction.connection.fetchval(statement, row_id))


async def erase(
    transaction: Transaction, concept: Concept, row_id: str, actor: Actor, stamp: Payload | None
) -> Payload:
    """Gives what it did. The caller has decided that it may be done. `stamp` is a mirror's."""
    connection = transaction.connection
    was_live = await lock(transaction, concept, row_id)
    found = await clues.gather(transaction, concept, row_id)
    report = await journals.forget(transaction, concept.id, found)
    await reviews.forget(transaction, concept.id, row_id, found)
    tombstone = await _append(transaction, _tombstone(concept, row_id, stamp))
    if not was_live:  # the write then fired nothing, and the deletion's own event may be gone
        deleted = events.row_event("deleted", tombstone)
        await events.append(connection, events.addressed(transaction.loaded.program, deleted))
        transaction.topics.add(events.TOPIC)
    report["versions"] = await connection.fetchval(
        SQL["drop_versions"], concept.id, row_id, tombstone.version
    )
    report |= await queues.forget(transaction, concept, row_id, tombstone.version, found)
    await _append(transaction, audit_write("row_erased", actor, concept.id, row_id, report))
    return report


def _tombstone(concept: Concept, row_id: str, stamp: Payload | None) -> Write:
    """It is the row's next version, so its number and its outbox key are new."""

    def change(_: Concept, stored: Stored | None) -> Change:
        return Change(emptied(concept, stored.payload if stored else {}), True, stamp)

    is_mirror = concept.data_state == "mirror"
    author = connector_actor(concept.data_origin) if is_mirror else system_actor("erasure")
    return Write(concept.id, row_id, author, change, {"kind": "erasure"})


async def _append(transaction: Transaction, write: Write) -> Row:
    (outcome,) = await transaction.write([write])
    if isinstance(outcome, MemqlError):
        raise outcome
    assert outcome is not None
    return outcome
