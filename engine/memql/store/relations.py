"""Where a concept's current rows live: a partition of `memql.rows`, named after the concept.

A migration may put a view with the same columns under that name instead. That is how the
purpose-built queue tables read as concepts.
"""

import functools
import hashlib
from collections.abc import Iterable

from memql.store.database import Database
from memql.store.sql import identifier, literal, statements

SQL = statements(__file__)
NAME_BYTES = 63
FIELD_COLUMNS = {
    "v1:platform:outboxEntry": ("status", "target"),
    "v1:platform:inboundRequest": ("status", "source"),
}
"""Short text fields that a view also gives as columns, so that a query can use an index."""


def relation_name(concept: str) -> str:
    if len(concept) <= NAME_BYTES:
        return concept
    return f"{concept[:46]}~{hashlib.sha256(concept.encode()).hexdigest()[:16]}"


@functools.lru_cache(maxsize=4096)
def relation(concept: str) -> str:
    return f"memql.{identifier(relation_name(concept))}"


async def create_partitions(db: Database, concepts: Iterable[str]) -> None:
    existing = {row["relname"] for row in await db.pool.fetch(SQL["existing"])}
    for concept in concepts:
        if relation_name(concept) in existing:
            continue
        async with db.transaction() as connection:
            await connection.execute(SQL["lock"])
            if not await connection.fetchval(SQL["exists"], relation_name(concept)):
                await connection.execute(
                    SQL["create"].format(table=relation(concept), concept=literal(concept))
                )
