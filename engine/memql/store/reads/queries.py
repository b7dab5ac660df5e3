"""A query's statements: its count, or one page of its rows from a position onwards."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Final, NamedTuple

from asyncpg import Record

from memql.errors import Invalid
from memql.language.constructs import Query
from memql.language.instants import parse_instant
from memql.language.program import Program
from memql.store.reads.clauses import Call
from memql.store.reads.cursors import Position
from memql.store.reads.keys import Order, exactly, order_of
from memql.store.reads.projections import Projection, shaped, stored_row, whole_row
from memql.store.reads.selections import COLUMNS, Selection

MAX_BYTES: Final = 256 * 1024 * 1024
SEPARATOR: Final = b",\n"


class After(NamedTuple):
    """A position: what each key of `order` was in the last row given."""

    order: Order
    values: Sequence[object]


class Found(NamedTuple):
    """What the statement for a page gives."""

    results: list[bytes]
    """For each projection, the page's JSON values, joined by `SEPARATOR`."""
    next: Position | None
    """Where the next page starts, if there is one."""
    is_exact: bool
    """False if two rows were cut to the same key, and so may be in the wrong order."""


class Lowered:
    def __init__(self, program: Program, query: Query) -> None:
        self.query = query
        self.concept = concept = program.concepts[query.concept]
        self.order = order_of(concept, query.sort)
        self.exact_order = exactly(self.order)
        self.selection = Selection(
            program, concept, query.filter, None if query.count else self.order
        )
        self.subject = repr((query.name, concept.id, self.order)).encode()
        """A cursor outlives a program, as long as its query keeps its order."""
        stored, whole = stored_row(concept), whole_row(concept)
        self.stored: Projection = lambda _: stored
        self.for_client: Projection = lambda _: whole
        self.for_body: Projection = self.stored
        if query.shape is not None:
            self.for_client = shaped(concept, query.shape, short_ids=True)
            self.for_body = shaped(concept, query.shape, short_ids=False)
        self._orderings = [_ordering(self.order), _ordering(self.exact_order)]
        self._columns = COLUMNS + "".join(f", {k.sql} AS key_{n}" for n, k in enumerate(self.order))
        self._cuttable = [n for n, key in enumerate(self.order) if key.whole]
        self._summary = ", ".join(
            [
                "count(*), (array_agg(version))[{size}]",
                *[f"(array_agg(key_{n}))[{{size}}]" for n in range(len(self.order))],
                *[
                    f"array_agg(key_{n}) FILTER (WHERE {self.order[n].is_cut(f'key_{n}')})"
                    for n in self._cuttable
                ],
            ]
        )

    def count(self, call: Call) -> str | None:
        self._fix_time(call)
        sql = self.selection.subquery("count(*)")(call)
        return sql if isinstance(sql, str) else None

    def page(
        self,
        call: Call,
        projections: Sequence[Projection],
        size: int,
        after: After | None,
        *,
        exact: bool,
    ) -> str | None:
        """One record, for `found`: the driver spends more on 50 than PostgreSQL on joining them.

        It reads one row past the page, to see whether there is another, and gives no text for a
        page past `MAX_BYTES`. There is no statement if no row can pass.
        """
        rows = self._rows(call, size + 1, after, exact)
        if rows is None:
            return None
        joined = [f"string_agg({projection(call)}, E',\\n')" for projection in projections]
        results = [
            f"CASE WHEN octet_length({each}) <= {MAX_BYTES} THEN convert_to({each}, 'UTF8') END"
            for each in joined
        ]
        return f"SELECT {self._summary.format(size=size)}, {', '.join(results)} FROM ({rows}) page"

    def found(self, record: Record, size: int) -> Found | None:
        """None if the page is too large."""
        count, version, *rest = record
        keys, rest = rest[: len(self.order)], rest[len(self.order) :]
        is_exact, is_cut = True, False
        for n in self._cuttable:
            if cut := rest.pop(0):
                is_exact &= len(set(cut)) == len(cut)
                is_cut |= keys[n] in cut
        if count and None in rest:
            return None
        if count <= size:
            return Found([results or b"" for results in rest], None, is_exact)
        position = Position(keys[-1], version, None if is_cut else [str(key) for key in keys])
        return Found([results[: results.rindex(SEPARATOR)] for results in rest], position, is_exact)

    def _rows(self, call: Call, limit: int, after: After | None, exact: bool) -> str | None:
        self._fix_time(call)
        starts = list(_starts(after, call)) if after else []
        clauses = self.selection.first(call, self._orderings[exact], limit, starts)
        return clauses and f"SELECT {self._columns} {clauses}"

    def _fix_time(self, call: Call) -> None:
        given = self.query.as_of(call.scope) if self.query.as_of else None
        if given is None:
            return
        instant = parse_instant(given)
        if instant is None:
            message = "asOf takes an RFC 3339 time, such as 2026-01-31T12:00:00Z"
            raise Invalid("as_of_invalid", message)
        call.as_of = call.bind(instant, "timestamptz")


def _ordering(order: Order) -> str:
    return ", ".join(key.ordering for key in order)


def _starts(after: After, call: Call) -> Iterator[str]:
    """The rows after a position: one stretch of the index for each run of keys in one direction.

    The planner cannot read a value in a subquery, so it keeps one plan for every position.
    """
    same: list[str] = []
    pairs = zip(after.order, after.values, strict=True)
    for descending, group in groupby(pairs, lambda pair: pair[0].descending):
        run = [(key.sql, f"(SELECT {call.bind(value, key.type)})") for key, value in group]
        keys, values = (", ".join(side) for side in zip(*run, strict=True))
        yield " AND ".join([*same, f"({keys}) {'<' if descending else '>'} ({values})"])
        same += [f"{key} = {value}" for key, value in run]
