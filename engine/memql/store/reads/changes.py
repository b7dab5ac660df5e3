"""The change feed: a concept's versions, in an order that a late commit cannot slip behind."""

import asyncio
from datetime import datetime
from functools import partial
from typing import Final, NamedTuple

from asyncpg import PostgresError, Record

from memql.errors import Conflict, Invalid
from memql.language.actors import Actor
from memql.store.database import Database
from memql.store.reads.clauses import Call
from memql.store.reads.cursors import Cursors
from memql.store.reads.projections import whole_row
from memql.store.reads.reader import lowerings
from memql.store.reads.tiers import admit_reader
from memql.store.relations import relation
from memql.store.sql import statements
from memql.store.store import Store

SQL: Final = statements(__file__)
PAGE: Final = 1000
PAGE_BYTES: Final = 16 * 1024 * 1024
POLL_SECONDS: Final = 0.05
"""Waiting is by polling, since a hint would cost every write whether or not anyone follows it."""
POLLS_IN_A_WATCH: Final = 20


class Mark(NamedTuple):
    """Just after the `n`th version of the entry at `place`."""

    place: int = 0
    n: int = 0


class Stretch(NamedTuple):
    changes: list[tuple[Mark, bytes]]
    """Each as JSON. With none, the caller has caught up."""
    end: Mark


class _PlaceLost(PostgresError):
    sqlstate = "MQ010"


class Changes:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._pool = store.db.pool
        self._cursors: Cursors | None = None
        self._watches: dict[tuple[str, int], asyncio.Task[bool]] = {}

    async def open(self, concept_id: str, cursor: str | None) -> Mark:
        concept = self._store.concept(concept_id)
        self._cursors = self._cursors or await Cursors.load(self._store.db)
        if cursor:
            return self._cursors.open(cursor, _subject(concept.id), Mark)
        if await self._pool.fetchval(SQL["is_view"], relation(concept.id)):
            raise Invalid("no_history", f"{concept.id} shows a queue and has no changes; query it")
        return Mark()

    def cursor(self, concept_id: str, mark: Mark) -> str:
        assert self._cursors, "a mark comes from `open`"
        return self._cursors.seal(mark, _subject(concept_id))

    async def read(self, concept_id: str, after: Mark, actor: Actor) -> Stretch:
        """Goes on past whatever the actor may not see."""
        concept = self._store.concept(concept_id)
        admit_reader(concept, actor)
        call = Call({}, actor, self._store.ambient)
        call.parameters += [concept.id, *after, PAGE]
        sql = SQL["page"].format(
            result=whole_row(concept, versioned=True),
            relation=relation(concept.id),
            tier=lowerings(self._store.program).selection(concept).tier(call),
            bytes=PAGE_BYTES,
        )
        grants = call.parameters[4:]
        while True:
            await self._pool.execute(SQL["place"], concept.id, PAGE)
            records = await self._page(sql, concept.id, *after, PAGE, *grants)
            changes = [(Mark(place, n), result) for place, n, result in records if result]
            after = Mark(*records[-1][:2]) if records else after
            if changes or len(records) < PAGE:
                return Stretch(changes, after)

    def watch(self, concept_id: str, end: Mark) -> "asyncio.Task[bool]":
        """Says within about a second whether the feed has moved. Its waiters share one poll."""
        key = concept_id, end.place
        if key not in self._watches:
            self._watches[key] = asyncio.create_task(self._poll(*key))
            self._watches[key].add_done_callback(partial(self._forget, key))
        return self._watches[key]

    async def _page(self, sql: str, *parameters: object) -> list[Record]:
        try:
            async with self._store.db.transaction() as connection:
                await connection.execute(SQL["look_up_only"])
                return await connection.fetch(sql, *parameters)
        except _PlaceLost:
            raise Conflict(
                "cursor_expired",
                "the database has been restored to before this cursor, or @retention has passed "
                "it; start again without it",
            ) from None

    async def _poll(self, concept_id: str, place: int) -> bool:
        for _ in range(POLLS_IN_A_WATCH):
            await asyncio.sleep(POLL_SECONDS)
            if await self._pool.fetchval(SQL["has_moved"], concept_id, place):
                return True
        return False

    def _forget(self, key: tuple[str, int], watch: "asyncio.Task[bool]") -> None:
        del self._watches[key]
        if not watch.cancelled():
            watch.exception()  # its waiters may all have left


async def prune(db: Database, concept_id: str, cutoff: datetime) -> None:
    """Follows the expiry of the versions from before `cutoff`."""
    while await db.pool.fetchval(SQL["place"], concept_id, PAGE) == PAGE:
        pass
    after: int | None = 0
    while after is not None:
        after = await db.pool.fetchval(SQL["prune"], concept_id, cutoff, after, PAGE)


def _subject(concept_id: str) -> bytes:
    return f"changes {concept_id}".encode()
