"""Keeps the database's derived indexes in step with the program, without holding up writes."""

import asyncio
import contextlib
import hashlib
import logging
from typing import Final

from memql.language.program import Program
from memql.store.database import Database, is_pooled
from memql.store.reads.queries import Lowered
from memql.store.reads.seeks import Index
from memql.store.relations import relation, relation_name
from memql.store.sql import identifier, statements
from memql.store.store import Store

SQL = statements(__file__)
PREFIX: Final = "derived "
RECHECK_SECONDS: Final = 300
RETRY_SECONDS: Final = 1
log = logging.getLogger(__name__)


async def maintain(store: Store) -> None:
    loaded = await store.programs.after(None)
    while True:
        done = await reconcile(store.db, loaded.program)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(RECHECK_SECONDS if done else RETRY_SECONDS):
                loaded = await store.programs.after(loaded)


async def reconcile(db: Database, program: Program) -> bool:
    """False while an earlier build is running, as one does after its replica has died."""
    wanted = await asyncio.to_thread(derive, program)
    async with db.session() as connection:
        if await connection.fetchval(SQL["is_building"], PREFIX):
            return False
        if not await is_pooled(connection):  # where they would stay lifted for other clients
            await connection.execute(SQL["lift_timeouts"])
        tables = {name for (name,) in await connection.fetch(SQL["tables"])}
        is_valid = {row[0]: row[1] for row in await connection.fetch(SQL["existing"], PREFIX)}

        async def drop(name: str) -> None:
            log.info("dropping the index %s", name)
            await connection.execute(SQL["drop"].format(name=identifier(name)))

        for name, index in wanted.items():
            if is_valid.get(name) or relation_name(index.concept) not in tables:
                continue
            if name in is_valid:  # what an interrupted build leaves behind
                await drop(name)
            log.info("building the index %s", name)
            await connection.execute(
                SQL["create"].format(
                    name=identifier(name),
                    relation=relation(index.concept),
                    columns=", ".join(index.columns),
                    rows="true" if index.holds_retired else "NOT retired",
                )
            )
        for name in is_valid.keys() - wanted.keys():
            await drop(name)
    return True


def derive(program: Program) -> dict[str, Index]:
    """By name. A name holds a digest of its definition, so a changed index is another one."""
    indexes = []
    for query in program.queries.values():
        if not query.disabled:
            selection = Lowered(program, query).selection
            indexes += selection.indexes + (selection.indexes_as_of if query.as_of else [])
    return {_name(index): index for index in indexes}


def _name(index: Index) -> str:
    digest = hashlib.sha256(repr((index.concept, index.columns)).encode()).hexdigest()
    return f"{PREFIX}{index.concept[:38]} {digest[:16]}"
