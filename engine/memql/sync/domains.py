"""A domain is one concept as one connector syncs it. This keeps their list, and their switches."""

import hashlib
from collections.abc import Collection, Mapping
from typing import Final, Literal, TypeAlias

from memql.language.actors import system_actor
from memql.language.concepts import Concept
from memql.store import outbox
from memql.store.database import Connection
from memql.store.sql import statements
from memql.store.store import Store
from memql.store.writer import Transaction
from memql.store.writes import Change, Stored, Write
from memql.sync import jobs, queue, staging
from memql.sync.contract import concepts_naming
from memql.sync.mirror import refetch_topic

Direction: TypeAlias = Literal["inbound", "outbound"]

SQL = statements(__file__)
STATE: Final = "v1:platform:syncState"
ACTOR: Final = system_actor("datasync")


def direction(concept: Concept) -> Direction:
    return "inbound" if concept.data_state == "mirror" else "outbound"


def state_id(connector: str, concept: str, way: Direction) -> str:
    return hashlib.sha256(f"{concept}|{connector}|{way}".encode()).hexdigest()[:32]


async def register(transaction: Transaction, connector: str) -> None:
    """A domain that ends or turns round is forgotten, so one that returns is backfilled anew."""
    loaded, connection = transaction.loaded, transaction.connection
    named = {key: direction(one) for key, one in concepts_naming(connector, loaded.program).items()}
    suspended = bool(loaded.source.connectors.get(connector, {}).get("paused"))
    if ended := await connection.fetch(SQL["forget"], connector, named):
        ids = [state_id(connector, *domain) for domain in ended]
        await transaction.write([Write(STATE, i, ACTOR, _retire, {"kind": "engine"}) for i in ids])
        await _release_held(connection, connector, [concept for concept, _ in ended])
    await connection.execute(SQL["register"], connector, named, suspended)


async def set_paused(store: Store, connector: str, concepts: Collection[str], paused: bool) -> None:
    async def switch(transaction: Transaction) -> None:
        await register(transaction, connector)
        for concept in sorted(concepts):
            await transaction.connection.execute(SQL["pause"], connector, concept, paused)
        if not paused:
            await _release_held(transaction.connection, connector, concepts)
        topics = (outbox.topic, staging.topic, refetch_topic, jobs.topic)
        transaction.topics |= {topic(connector) for topic in topics}

    await store.transact(switch)


async def obstruct(
    connection: Connection, connector: str, why: Mapping[str, str | None], *, bound: bool
) -> None:
    await connection.execute(SQL["obstruct"], connector, why, bound)


async def _release_held(connection: Connection, connector: str, concepts: Collection[str]) -> None:
    await connection.execute(queue.SQL["lock"], connector)
    await connection.execute(SQL["release_held"], connector, list(concepts))


def _retire(_: Concept, stored: Stored | None) -> Change | None:
    return Change(stored.payload, retired=True) if stored and not stored.retired else None
