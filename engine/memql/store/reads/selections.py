"""The rows of one concept that pass a filter and that the caller may see."""

from functools import partial
from typing import Final

from memql.language import plans
from memql.language.concepts import Concept
from memql.language.program import Program
from memql.store.reads.clauses import Call, Clause, Condition, either, every, fixed
from memql.store.reads.filters import Lowering
from memql.store.reads.keys import ID, Order, keys_of, text_key
from memql.store.reads.operands import declared_type, descend, prefix
from memql.store.reads.seeks import Index, Seeks, index
from memql.store.reads.tiers import tier
from memql.store.relations import relation
from memql.store.sql import literal, statements

SQL: Final = statements(__file__)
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

    def lower(self, call: Call, *, resumed: bool = False) -> tuple[str, list[str]] | None:
        """The FROM and WHERE clauses, and the seeks to add to them. None if no row can pass."""
        condition = self._filter(call)
        if not condition:
            return None
        source = relation(self._concept.id)
        if call.as_of and self._guarded:
            source = SQL["as_of"].format(
                relation=source,
                concept=literal(self._concept.id),
                instant=call.as_of,
                tier=self.tier(call),
            )
        seeks = self.seeks.conditions(call, resumed=resumed)
        return f"FROM {source} WHERE NOT retired AND {condition}", seeks

    def subquery(self, columns: str) -> Clause:
        def lower(call: Call) -> Condition:
            lowered = self.lower(call)
            if lowered is None:
                return False
            clauses, seeks = lowered
            return " AND ".join([f"SELECT {columns} {clauses}", *seeks])

        return lower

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
