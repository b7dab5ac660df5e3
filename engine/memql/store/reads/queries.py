"""A query's statements: its count, or one page of its rows from a position onwards."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from memql.errors import Invalid
from memql.language.constructs import Query
from memql.language.instants import parse_instant
from memql.language.program import Program
from memql.store.reads.clauses import Call
from memql.store.reads.keys import Order, exactly, order_of
from memql.store.reads.projections import Projection, shaped, whole_row
from memql.store.reads.selections import Selection


class After(NamedTuple):
    """A position: what each key of `order` was in the last row given."""

    order: Order
    values: Sequence[object]


class Lowered:
    def __init__(self, program: Program, query: Query) -> None:
        self.program = program
        self.query = query
        self.concept = concept = program.concepts[query.concept]
        self.order = order_of(concept, query.sort)
        self.exact_order = exactly(self.order)
        self.selection = Selection(
            program, concept, query.filter, None if query.count else self.order
        )
        self.subject = repr((query.name, concept.id, self.order)).encode()
        """A cursor outlives a program, as long as its query keeps its order."""
        self._keys = ", ".join(key.sql for key in self.order)
        self._orderings = [_ordering(self.order), _ordering(self.exact_order)]
        if query.shape is None:
            row = whole_row(concept)
            self.for_client: Projection = lambda _: row
            self.for_body: Projection = lambda _: "NULL"
        else:
            self.for_client = shaped(concept, query.shape, short_ids=True)
            self.for_body = shaped(concept, query.shape, short_ids=False)

    def count(self, call: Call) -> str | None:
        self._fix_time(call)
        sql = self.selection.subquery("count(*)")(call)
        return sql if isinstance(sql, str) else None

    def rows(
        self, call: Call, columns: str, limit: int, after: After | None, *, exact: bool
    ) -> str | None:
        """Selects `columns`, and then the keys of the order. None if no row can pass."""
        self._fix_time(call)
        lowered = self.selection.lower(call, resumed=after is not None)
        if lowered is None:
            return None
        clauses, seeks = lowered
        starts = list(_starts(after, call)) if after else []
        # A limit that the planner cannot read has it favour the plan that starts soonest, which is
        # the index's own order, however few rows it expects the seeks to leave.
        count = f"(SELECT {limit})" if seeks or len(starts) > 1 else limit
        ending = f"ORDER BY {self._orderings[exact]} LIMIT {count}"
        if len(starts) > 1:
            scans = [" AND ".join([clauses, *seeks, start]) for start in starts]
            union = " UNION ALL ".join(f"(SELECT * {scan} {ending})" for scan in scans)
            return f"SELECT {columns}, {self._keys} FROM ({union}) AS scans {ending}"
        return f"SELECT {columns}, {self._keys} {' AND '.join([clauses, *seeks, *starts])} {ending}"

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
