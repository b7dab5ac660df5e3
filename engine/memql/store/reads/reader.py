"""Runs queries, for clients and for bodies, and reads single rows and their history."""

from contextlib import suppress
from functools import cache, lru_cache, partial
from typing import Final, NamedTuple

from asyncpg import ProgramLimitExceededError

from memql.errors import Conflict, NotFound, TooLarge
from memql.language.actors import Actor
from memql.language.concepts import Concept
from memql.language.constructs import Query
from memql.language.ids import short_id
from memql.language.program import Program, per_program
from memql.language.validation import storable
from memql.language.values import Integer, Payload, Row, Value, decode_json, encode_sorted
from memql.store.authorization import admit_call
from memql.store.reads.clauses import Call
from memql.store.reads.cursors import Cursors, Position
from memql.store.reads.projections import Projection, whole_row
from memql.store.reads.queries import MAX_BYTES, SEPARATOR, After, Lowered
from memql.store.reads.rounds import Rounds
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
HISTORY_PAGE_BYTES: Final = 64 * 1024 * 1024


class Page(NamedTuple):
    result: bytes
    """JSON."""
    cursor: str | None = None


class _Lowerings:
    def __init__(self, program: Program) -> None:
        self.query = lru_cache(maxsize=4096)(partial(Lowered, program))
        self.selection = cache(partial(Selection, program))
        self.whole_row = cache(whole_row)


@per_program
def lowerings(program: Program) -> _Lowerings:
    return _Lowerings(program)


class Reads:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._pool = store.db.pool
        self._rounds = Rounds(store.db)
        self._cursors: Cursors | None = None

    async def page(
        self, query: Query, args: Payload, actor: Actor, cursor: str | None = None
    ) -> Page:
        lowered = self._admit(query, args, actor)
        if query.count:
            return Page(b'{"count":%d}' % await self._count(lowered, args, actor))
        cursors = self._cursors or await self._load_cursors()
        subject = lowered.subject + encode_sorted({k: v for k, v in args.items() if v is not None})
        start = cursors.open(cursor, subject, Position) if cursor else None
        after = await self._after(lowered, start) if start else None
        size = query.page_size or (WIDE_PAGE if query.sort or query.unbounded else DEFAULT_PAGE)
        result, position = await self._page(lowered, args, actor, lowered.for_client, size, after)
        return Page(result, cursors.seal(position, subject) if position else None)

    async def value(self, query: Query, args: Payload, actor: Actor) -> Value:
        lowered = self._admit(query, args, actor)
        if query.count:
            return {"count": Integer(await self._count(lowered, args, actor))}
        size = query.page_size or MAX_BODY_ROWS
        result, more = await self._page(lowered, args, actor, lowered.for_body, size, None)
        if more and not query.page_size:
            raise TooLarge(
                "result_too_large",
                f"{query.name} matches more than {size:,} rows, the most that a body can hold; "
                "narrow its filter, or give it `paginate`",
            )
        return _rows(result) if query.shape is None else decode_json(result)

    async def row(self, concept_id: str, row_id: str, actor: Actor) -> bytes:
        return await self._row(self._store.concept(concept_id), row_id, actor, versioned=False)

    async def history(
        self, concept_id: str, row_id: str, actor: Actor, cursor: str | None = None
    ) -> Page:
        cursors = self._cursors or await self._load_cursors()
        concept = self._store.concept(concept_id)
        call, short = self._call_on(concept, row_id, actor)
        subject = f"{concept.id}:{short}".encode()
        call.bind(cursors.open(cursor, subject, Position).version if cursor else 0, "bigint")
        sql = SQL["history"].format(
            result=self._lowered.whole_row(concept, versioned=True),
            relation=relation(concept.id),
            concept=literal(concept.id),
            tier=self._lowered.selection(concept).tier(call),
            limit=HISTORY_PAGE + 1,
            bytes=HISTORY_PAGE_BYTES,
        )
        records = await self._pool.fetch(sql, *call.parameters)
        if not records and not cursor:  # a concept that is a view has only the present
            return Page(b"[%b]" % await self._row(concept, row_id, actor, versioned=True))
        results = [result for result, _ in records[:HISTORY_PAGE] if result]
        cursor = None
        if len(results) < len(records):
            cursor = cursors.seal(Position(short, records[len(results) - 1]["version"]), subject)
        return Page(b"[%b]" % b",".join(results), cursor)

    @property
    def _lowered(self) -> _Lowerings:
        return lowerings(self._store.program)

    def _admit(self, query: Query, args: Payload, actor: Actor) -> Lowered:
        """An older program's query, pinned by a run, still meets the current concept's rules."""
        admit_call(query, actor)
        query.args.validate(args)
        admit_reader(self._store.concept(query.concept), actor)
        return self._lowered.query(query)

    async def _count(self, lowered: Lowered, args: Payload, actor: Actor) -> int:
        call = Call(args, actor, self._store.ambient)
        sql = lowered.count(call)
        return (await self._rounds.fetch(sql, call.parameters))[0] if sql else 0

    async def _page(
        self,
        lowered: Lowered,
        args: Payload,
        actor: Actor,
        projection: Projection,
        size: int,
        after: After | None,
    ) -> tuple[bytes, Position | None]:
        refine = lowered.query.refine
        projections = (projection, lowered.stored) if refine else (projection,)
        exact = after is not None and after.order is lowered.exact_order
        while True:
            call = Call(args, actor, self._store.ambient)
            sql = lowered.page(call, projections, size, after, exact=exact)
            if sql is None:
                return b"[]", None
            found = None
            with suppress(ProgramLimitExceededError):  # PostgreSQL's own limit, of 1 GB
                found = lowered.found(await self._rounds.fetch(sql, call.parameters), size)
            if found is None:
                raise TooLarge(
                    "result_too_large",
                    f"a page of {lowered.query.name} is over {MAX_BYTES >> 20} MiB; "
                    "`paginate` it by fewer rows, or give it a shape",
                )
            if exact or found.is_exact:
                break
            exact = True
        results = found.results[0]
        if refine and results:
            pairs = zip(results.split(SEPARATOR), _rows(b"[%b]" % found.results[1]), strict=True)
            results = b",".join([result for result, row in pairs if refine(call.scope, row)])
        return b"[%b]" % results, found.next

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
            result=self._lowered.whole_row(concept, versioned=versioned),
            relation=relation(concept.id),
            tier=self._lowered.selection(concept).tier(call),
        )
        result: bytes | None = (await self._rounds.fetch(sql, call.parameters))[0]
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
        self._cursors = await Cursors.load(self._store.db)
        return self._cursors


def _rows(stored: bytes) -> list[Row]:
    return [Row(*columns) for columns in decode_json(stored)]
