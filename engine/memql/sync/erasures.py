"""When a row may be erased: at an owner's word, and for a mirror only if its origin agrees."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from typing import Final

from asyncpg import DeadlockDetectedError

from memql.erasure import queues, rows
from memql.errors import Conflict, Forbidden, Invalid, NotFound, Unavailable
from memql.language.actors import Actor, connector_actor
from memql.language.concepts import Concept
from memql.language.ids import short_id
from memql.language.values import Payload, Value
from memql.store.fences import ProgramReplaced
from memql.store.relations import relation
from memql.store.sql import statements
from memql.store.store import Store
from memql.store.writer import Transaction
from memql.store.writes import Stored
from memql.sync import domains, guard, mirror
from memql.sync.contract import Gone
from memql.sync.mirror import News

SQL: Final = statements(__file__)
ANSWER_SECONDS: Final = 30
POLL_SECONDS: Final = 0.05


async def erase(store: Store, args: Payload, actor: Actor) -> Value:
    """The executor of `platform.erase`."""
    if not actor.is_cluster_owner:
        raise Forbidden("role_required", "only an owner erases a row")
    while True:
        try:
            return await _erase(store, store.concept(args["conceptId"]), args["rowId"], actor)
        except (DeadlockDetectedError, ProgramReplaced):
            continue


async def follow_webhooks(transaction: Transaction, news: Sequence[News]) -> None:
    """Erases the records that the origin says to, and blanks late news of those already erased."""
    concepts = transaction.loaded.program.concepts
    named = defaultdict[str, list[str]](list)
    for item in news:
        change = item.change
        if change.id and mirror.is_row_id(change.id):
            named[change.concept].append(change.id)
            if isinstance(change, Gone) and change.erase and not item.rejection:
                concept = concepts[change.concept]
                origin, at = connector_actor(concept.data_origin), await _now(transaction)
                await rows.erase(transaction, concept, change.id, origin, guard.erased_stamp(at))
    for concept_id, row_id in await transaction.connection.fetch(SQL["erased_among"], named):
        await queues.forget_webhooks(transaction, concept_id, row_id)


async def _erase(store: Store, concept: Concept, given: str, actor: Actor) -> Payload:
    if concept.origin == "core":
        raise Invalid("not_erasable", f"{concept.id} is the engine's own record; name a bundle's")
    row_id = short_id(concept.id, given, verbatim=True)
    stored = await _stored(store, concept, row_id)
    if not stored and not await store.db.pool.fetchval(SQL["is_set_aside"], concept.id, row_id):
        raise NotFound("row_not_found", f"{concept.id} has no row {row_id[:200]!r}")
    is_mirror = concept.data_state == "mirror"
    if is_mirror and not (stored and stored.retired):
        await _ask_origin(store, concept, row_id)
    async with store.writer.transaction(None) as transaction:
        if transaction.loaded.program.concepts.get(concept.id) is not concept:
            raise ProgramReplaced("the program has been replaced")
        stamp = None
        if is_mirror:
            if await rows.lock(transaction, concept, row_id):
                raise _still_there(concept, row_id)
            stamp = guard.erased_stamp(await _now(transaction))
        report = await rows.erase(transaction, concept, row_id, actor, stamp)
    return {"conceptId": concept.id, "rowId": row_id, "targets": [*concept.mirrored_to], **report}


async def _ask_origin(store: Store, concept: Concept, row_id: str) -> None:
    """Only the drain may call the origin, so this raises a doubt, and reads what became of it."""
    origin = concept.data_origin
    question = origin, concept.id, row_id
    async with store.writer.transaction(None) as transaction:
        asked_at = await _now(transaction)
        await domains.register(transaction, origin)
        await transaction.connection.execute(SQL["ask"], *question)
        transaction.topics.add(mirror.refetch_topic(origin))
    clock = asyncio.get_running_loop().time
    deadline = clock() + ANSWER_SECONDS
    while waiting := await store.db.pool.fetchrow(SQL["question"], *question):
        if waiting["obstacle"] or clock() > deadline:
            why = waiting["obstacle"] or f"its drain gave no answer in {ANSWER_SECONDS} seconds"
            message = f"cannot ask {origin} whether it still has the record: {why}"
            raise Unavailable("origin_unreachable", message, origin=origin)
        await asyncio.sleep(POLL_SECONDS)
    stored = await _stored(store, concept, row_id)
    if not stored or (not stored.retired and guard.learned_at(stored) < asked_at):
        raise Conflict(
            "origin_unconfirmed",
            f"{origin} did not say that {row_id[:200]!r} is gone; delete it there, "
            f"run memql sync reconcile {origin}, and erase it then",
            origin=origin,
        )


async def _stored(store: Store, concept: Concept, row_id: str) -> Stored | None:
    record = await store.db.pool.fetchrow(SQL["stored"].format(rows=relation(concept.id)), row_id)
    return Stored(*record) if record else None


async def _now(transaction: Transaction) -> int:
    return guard.micros(await transaction.connection.fetchval(SQL["now"]))


def _still_there(concept: Concept, row_id: str) -> Conflict:
    origin = concept.data_origin
    message = f"{origin} still has {row_id[:200]!r}, and would send it again; delete it there first"
    return Conflict("origin_has_record", message, origin=origin)
