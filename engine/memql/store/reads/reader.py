"""Runs queries, for clients and for bodies, and reads single rows and their history."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Final, NamedTuple

import msgspec
from asyncpg import Record

from memql.errors import Conflict, NotFound, TooLarge
from memql.language.actors import Actor
from memql.language.concepts import Concept
from memql.language.constructs import Query
from memql.language.ids import short_id
from memql.language.program import Program
from memql.language.validation import storable
from memql.language.values import Integer, Payload, Row, Value, decode_json, format_instant
from memql.store.authorization import admit_call
from memql.store.reads.clauses import Call, Clause
from memql.store.reads.cursors import Cursors, Position
from memql.store.reads.keys import Order
from memql.store.reads.projections import VERSION, Projection, whole_row
from memql.store.reads.queries import After, Lowered
from memql.store.reads.selections import Selection
from memql.store.reads.tiers import admit_reader
from memql.store.relations import relation
from memql.store.sql import literal, statements
from memql.store.store import Store

SQL: Final = statements(__file__)
DEFAULT_PAGE: Final = 50
"""For a client, where the query has neither `sort`, `paginate` nor `@unbounded`."""
WIDE_PAGE: Final = 10_000
"""For a client, where the query has `sort` or `@unbounded` but no `paginate`."""
MAX_BODY_ROWS: Final = 100_000
HISTORY_PAGE: Final = 1000

_ROW_COLUMNS: Final = ", created_at, created_by, provenance, payload"
_encode_sorted: Final = msgspec.json.Encoder(enc_hook=int, order="sorted").encode


class Page(NamedTuple):
    result: bytes
    """JSON."""
    cursor: str | None = None


class Reads:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._pool = store.db.pool
        self._cursors: Cursors | None = None

    async def page(
        self, query: Query, args: Payload, actor: Actor, cursor: str | None = None
    ) -> Page:
        lowered = self._admit(query, args, actor)
        if query.count:
            return Page(b'{"count":%d}' % await self._count(lowered, args, actor))
        cursors = self._cursors or await self._load_cursors()
        subject = lowered.subject + _encode_sorted({k: v for k, v in args.items() if v is not None})
        after = await self._after(lowered, cursors.open(cursor, subject)) if cursor else None
        size = query.page_size or (WIDE_PAGE if query.sort or query.unbounded else DEFAULT_PAGE)
        records = await self._fetch(lowered, args, actor, lowered.for_client, size + 1, after)
        cursor = None
        if len(records) > size:
            records.pop()
            cursor = cursors.seal(_position(lowered.order, records[-1]), subject)
        return Page(_array(self._refined(lowered, args, actor, records)), cursor)

    async def value(self, query: Query, args: Payload, actor: Actor) -> Value:
        lowered = self._admit(query, args, actor)
        if query.count:
            return {"count": Integer(await self._count(lowered, args, actor))}
        size = query.page_size or MAX_BODY_ROWS
        whole = query.shape is None
        records = await self._fetch(lowered, args, actor, lowered.for_body, size + 1, None, whole)
        if len(records) > size and not query.page_size:
            raise TooLarge(
                "result_too_large",
                f"{query.name} matches more than {size:,} rows, the most that a body can hold; "
                "narrow its filter, or give it `paginate`",
            )
        records = self._refined(lowered, args, actor, records[:size])
        if whole:
            return [_row(lowered.concept, record) for record in records]
        return decode_json(_array(records))

    async def row(self, concept_id: str, row_id: str, actor: Actor) -> bytes:
        return await self._row(self._store.concept(concept_id), row_id, actor, versioned=False)

    async def history(
        self, concept_id: str, row_id: str, actor: Actor, cursor: str | None = None
    ) -> Page:
        concept = self._store.concept(concept_id)
        call, short = self._call_on(concept, row_id, actor)
        cursors = self._cursors or await self._load_cursors()
        subject = f"{concept.id}:{short}".encode()
        call.bind(cursors.open(cursor, subject).version if cursor else 0, "bigint")
        sql = SQL["history"].format(
            result=_whole_row(concept, versioned=True),
            relation=relation(concept.id),
            concept=literal(concept.id),
            tier=_tier(self._store.program, concept)(call),
            limit=HISTORY_PAGE + 1,
        )
        records = await self._pool.fetch(sql, *call.parameters)
        if not records and not cursor:  # a concept that is a view has only the present
            return Page(b"[%b]" % await self._row(concept, row_id, actor, versioned=True))
        if len(records) <= HISTORY_PAGE:
            return Page(_array(records))
        records.pop()
        return Page(_array(records), cursors.seal(Position(short, records[-1][1]), subject))

    def _admit(self, query: Query, args: Payload, actor: Actor) -> Lowered:
        """An older program's query, pinned by a run, still meets the current concept's rules."""
        admit_call(query, actor)
        query.args.validate(args)
        admit_reader(self._store.concept(query.concept), actor)
        return _lowered(self._store.program, query)

    async def _count(self, lowered: Lowered, args: Payload, actor: Actor) -> int:
        call = Call(args, actor, self._store.ambient)
        sql = lowered.count(call)
        return await self._pool.fetchval(sql, *call.parameters) if sql else 0

    async def _fetch(
        self,
        lowered: Lowered,
        args: Payload,
        actor: Actor,
        projection: Projection,
        limit: int,
        after: After | None,
        as_rows: bool = False,
    ) -> list[Record]:
        """Each record has the result, the version, the row's columns if need be, then the keys."""
        more = _ROW_COLUMNS if as_rows or lowered.query.refine else ""

        async def attempt(exact: bool) -> list[Record]:
            call = Call(args, actor, self._store.ambient)
            columns = f"{projection(call)}, version{more}"
            sql = lowered.rows(call, columns, limit, after, exact=exact)
            return await self._pool.fetch(sql, *call.parameters) if sql else []

        if after is None or after.order is lowered.order:
            records = await attempt(exact=False)
            if not _has_cut_tie(lowered.order, records):
                return records
        return await attempt(exact=True)

    def _refined(
        self, lowered: Lowered, args: Payload, actor: Actor, records: list[Record]
    ) -> list[Record]:
        refine = lowered.query.refine
        if refine is None:
            return records
        scope = Call(args, actor, self._store.ambient).scope
        return [record for record in records if refine(scope, _row(lowered.concept, record))]

    async def _after(self, lowered: Lowered, position: Position) -> After:
        if position.keys is not None:
            pairs = zip(lowered.order, position.keys, strict=True)
            return After(lowered.order, [key.parse(text) for key, text in pairs])
        sql = SQL["whole_keys"].format(
            keys=", ".join(key.sql for key in lowered.exact_order),
            relation=relation(lowered.concept.id),
            concept=literal(lowered.concept.id),
        )
        record = await self._pool.fetchrow(sql, position.id, position.version)
        if record is None:
            raise Conflict("cursor_expired", "the row at the cursor has expired; start again")
        return After(lowered.exact_order, tuple(record))

    async def _row(self, concept: Concept, row_id: str, actor: Actor, *, versioned: bool) -> bytes:
        call, short = self._call_on(concept, row_id, actor)
        sql = SQL["row"].format(
            result=_whole_row(concept, versioned=versioned),
            relation=relation(concept.id),
            tier=_tier(self._store.program, concept)(call),
        )
        result: bytes | None = await self._pool.fetchval(sql, *call.parameters)
        if result is None:
            raise NotFound("row_not_found", f"{concept.id} has no row {short[:200]!r}")
        return result

    def _call_on(self, concept: Concept, row_id: str, actor: Actor) -> tuple[Call, str]:
        admit_reader(concept, actor)
        storable(row_id, "id")
        call = Call({}, actor, self._store.ambient)
        short = short_id(concept.id, row_id, verbatim=True)
        call.bind(short, "text")
        return call, short

    async def _load_cursors(self) -> Cursors:
        self._cursors = Cursors(await self._pool.fetchval(SQL["cursor_key"]))
        return self._cursors


_lowered: Final = lru_cache(maxsize=4096)(Lowered)


@lru_cache(maxsize=1024)
def _tier(program: Program, concept: Concept) -> Clause:
    return Selection(program, concept).tier


@lru_cache(maxsize=1024)
def _whole_row(concept: Concept, *, versioned: bool) -> str:
    return whole_row(concept, VERSION if versioned else None)


def _array(records: Sequence[Record]) -> bytes:
    return b"[%b]" % b",".join([record[0] for record in records])


def _row(concept: Concept, record: Record) -> Row:
    _, version, created_at, created_by, provenance, payload = record[:6]
    row_id, instant = f"{concept.id}:{record[-1]}", format_instant(created_at)
    return Row(row_id, concept.id, concept.type, version, instant, created_by, provenance, payload)


def _position(order: Order, record: Record) -> Position:
    values = record[-len(order) :]
    is_cut = any(key.is_cut(value) for key, value in zip(order, values, strict=True))
    return Position(record[-1], record[1], None if is_cut else [str(value) for value in values])


def _has_cut_tie(order: Order, records: Sequence[Record]) -> bool:
    """Whether two neighbours were cut to the same key, and so may be in the wrong order."""
    for column, key in enumerate(order, -len(order)):
        if key.whole:
            values = [record[column] for record in records]
            if any(map(key.is_cut, {a for a, b in pairwise(values) if a == b})):
                return True
    return False
