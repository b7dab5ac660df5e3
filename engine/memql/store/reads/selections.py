"""The rows of one concept that pass a filter and that the caller may see."""

from collections.abc import Sequence
from functools import partial
from typing import Final

from memql.language import plans
from memql.language.concepts import Concept
from memql.language.program import Program
from memql.store.reads.clauses import Call, Clause, Condition, either, every, fixed
from memql.store.reads.filters import Lowering
from memql.store.reads.keys import CREATED_AT, ID, Order, keys_of, text_key
from memql.store.reads.operands import declared_type, descend, prefix
from memql.store.reads.seeks import Index, Seeks, index
from memql.store.reads.tiers import tier
from memql.store.relations import relation
from memql.store.sql import literal, statements

SQL: Final = statements(__file__)
COLUMNS: Final = "id, version, created_at, created_by, provenance, payload"
_ID_COLUMNS: Final[dict[tuple[str, ...], str]] = {("id",): "id", ("createdBy",): "created_by"}


class Selection:
    """An unguarded one is part of a tier: it sees every row, as it is now."""

    def __init__(
        self,
        program: Program,
        concept: Concept,
        test: plans.Predicate | None = None,
        order: Order | None = None,
        *,
        guarded: bool = True,
    ) -> None:
        self._program = program
        self._concept = concept
        self._guarded = guarded
        self.seeks = Seeks(concept, test, order, guarded=guarded)
        self.indexes: list[Index] = list(self.seeks.indexes)
        """What this selection needs, and those within it."""
        by_age = Index(concept.id, (CREATED_AT.sql,), holds_retired=True)
        self.indexes_as_of = [by_age] if guarded and self.indexes else []
        """What they need besides, to read the past."""
        self.tier = tier(concept, self._lower_grant) if guarded else fixed(True)
        lowering = Lowering(concept, self._traversal)
        parts = test.operands if isinstance(test, plans.And) else [test] if test else []
        filters, joins = [], []
        for part in parts:
            if isinstance(part, plans.Traversal) and len(part.edges) == 1:
                joins.append(self._edge(part.edges[0], guarded, is_required=True))
            else:
                filters.append(lowering.clause(part))
        self._filter = every([_opaque(every([*filters, self.tier])), *joins])

    def first(self, call: Call, ordering: str, limit: int, starts: Sequence[str]) -> str | None:
        """All but the SELECT list, for the first rows that meet any one of `starts`.

        Each stretch of an index is read in order, and only as far as the limit. None if no row
        can pass.
        """
        condition = self._filter(call)
        if not condition:
            return None
        passes = f"WHERE NOT retired AND {condition}"
        source, changed = self._sources(call)
        seeks = self.seeks.conditions(call, resumed=bool(starts))
        choices = self.seeks.choices(call)
        # A limit that the planner cannot read has it favour the plan that starts soonest, which is
        # the index's own order, however few rows it expects the seeks to leave.
        count = f"(SELECT {limit})" if seeks or choices or len(starts) > 1 else limit
        ending = f"ORDER BY {ordering} LIMIT {count}"

        def scans(source: str, *conditions: str) -> list[str]:
            clauses = " AND ".join([f"FROM {source} {passes}", *conditions])
            return [
                f"{each} {ending}" for each in [f"{clauses} AND {s}" for s in starts] or [clauses]
            ]

        found = [
            f"FROM unnest({array}) AS choice, LATERAL (SELECT * {scan}) AS chosen"
            for key, array in choices.items()
            for scan in scans(source, *seeks, f"{key} = choice")
        ] or scans(source, *seeks)
        if changed:
            found += scans(changed)
        if len(found) == 1 and not choices:
            return found[0]
        union = " UNION ALL ".join(f"(SELECT {COLUMNS} {scan})" for scan in found)
        if len(choices) > 1:  # a row may be found by two keys
            union = f"SELECT DISTINCT ON (id) * FROM ({union}) AS scans"
        return f"FROM ({union}) AS scans {ending}"

    def subquery(self, columns: str) -> Clause:
        def lower(call: Call) -> Condition:
            condition = self._filter(call)
            if not condition:
                return False
            source, changed = self._sources(call)
            seeks = self.seeks.conditions(call, resumed=False)
            if choices := self.seeks.choices(call):
                among = " OR ".join(f"{key} = ANY ({array})" for key, array in choices.items())
                seeks.append(f"({among})")
            if changed:
                unchanged = " AND ".join([f"{source} WHERE NOT retired", *seeks])
                both = (f"SELECT retired, {COLUMNS} FROM {each}" for each in (unchanged, changed))
                source, seeks = f"({' UNION ALL '.join(both)}) AS scans", []
            clauses = f"SELECT {columns} FROM {source} WHERE NOT retired AND {condition}"
            return " AND ".join([clauses, *seeks])

        return lower

    def _sources(self, call: Call) -> tuple[str, str | None]:
        """The rows that seeks apply to, and any others.

        An index knows only the present. So under `asOf` it finds the rows that have not changed
        since, and those that have are all looked up in history.
        """
        table = relation(self._concept.id)
        if not (call.as_of and self._guarded):
            return table, None

        def earlier(rows: str) -> str:
            concept, tier = literal(self._concept.id), self.tier(call)
            return SQL["as_of"].format(
                relation=rows, concept=concept, instant=call.as_of, tier=tier
            )

        if not self.seeks.indexes:
            return earlier(table), None
        since = {"relation": table, "instant": call.as_of}
        return SQL["unchanged"].format(**since), earlier(SQL["changed"].format(**since))

    def _lower_grant(self, grant: plans.Predicate) -> Clause:
        return Lowering(self._concept, partial(self._traversal, granting=True)).clause(grant)

    def _traversal(self, traversal: plans.Traversal, *, granting: bool = False) -> Clause:
        return either([self._edge(e, self._guarded and not granting) for e in traversal.edges])

    def _edge(self, edge: plans.Edge, guarded: bool, *, is_required: bool = False) -> Clause:
        """A required edge from rows that an index finds leads the plan. Any other is a test."""
        start = self._program.concepts.get(edge.concept)
        if start is None:  # gone since the program that a run pinned
            return fixed(False)
        matches = Selection(self._program, start, edge.test, guarded=guarded)
        self.indexes += matches.indexes
        self.indexes_as_of += matches.indexes_as_of
        leads = is_required and matches.seeks.narrows
        among = "id = ANY (ARRAY" if leads else "id IN ("

        def join(columns: str, before: str, after: str = "") -> Clause:
            subquery = matches.subquery(columns)
            return lambda call: (sql := subquery(call)) and f"{before} ({sql}){after}"

        column = _ID_COLUMNS.get(edge.keys)
        held = column or f"memql.strings({descend('payload', edge.keys)})"
        if edge.holder == "same":
            return join("id", among, ")")
        if edge.holder == "match":
            short = f"memql.without_prefix(held, {prefix(self._concept.id)})"
            return join(f"{held} AS held", f"{among} (SELECT {short} FROM", " AS matches))")
        if column:
            return join("id", f"{column} IN")
        canonical = f"{prefix(edge.concept)} || id"
        test = join(canonical, f"EXISTS (SELECT FROM {held} AS held WHERE held IN", ")")
        if not leads or declared_type(self._concept, edge.keys).name != "string":
            return test
        [key], wanted = keys_of(self._concept, plans.Path(edge.keys)), text_key("wanted")
        self.indexes.append(index(self._concept, [key], (ID,)))
        holders = SQL["holders"].format(
            relation=relation(self._concept.id), key=key.sql, whole=key.whole, start=wanted.sql
        )
        seek = join(f"{canonical} AS wanted", f"{among} (SELECT id FROM", f" AS m, {holders}))")
        return lambda call: test(call) if call.as_of else seek(call)


def _opaque(clause: Clause) -> Clause:
    """The same condition, in a form that the planner expects nearly every row to pass.

    It has no statistics on fields. Left to guess, it expects a handful of rows, and sorts all that
    match instead of reading one page from the index.
    """

    def lower(call: Call) -> Condition:
        condition = clause(call)
        return condition if isinstance(condition, bool) else f"nullif({condition}, false) NOTNULL"

    return lower
