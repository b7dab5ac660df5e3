"""The rows of one concept that pass a filter and that the caller may see."""

from typing import Final

from memql.language import plans
from memql.language.concepts import Concept
from memql.language.program import Program
from memql.store.reads.clauses import Call, Clause, Condition, either, every, fixed
from memql.store.reads.filters import Lowering
from memql.store.reads.keys import Order, keys_of, text_key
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
        self._seeks = Seeks(concept, test, order)
        self.indexes: list[Index] = list(self._seeks.indexes)
        """What this selection needs, and those within it."""
        self.tier = tier(concept, self._lower_grant) if guarded else fixed(True)
        lowering = Lowering(concept, self._traversal)
        parts = test.operands if isinstance(test, plans.And) else [test] if test else []
        joins = [part for part in parts if isinstance(part, plans.Traversal)]
        filters = [lowering.clause(part) for part in parts if part not in joins]
        self._filter = every([_opaque(every([*filters, self.tier])), *map(self._traversal, joins)])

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
        seeks = self._seeks.conditions(call, resumed=resumed)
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
        traverse = lambda traversal: self._traversal(traversal, granting=True)  # noqa: E731
        return Lowering(self._concept, traverse).clause(grant)

    def _traversal(self, traversal: plans.Traversal, *, granting: bool = False) -> Clause:
        return either([self._edge(e, self._guarded and not granting) for e in traversal.edges])

    def _edge(self, edge: plans.Edge, guarded: bool) -> Clause:
        start = self._program.concepts.get(edge.concept)
        if start is None:  # gone since the program that a run pinned
            return fixed(False)
        matches = Selection(self._program, start, edge.test, guarded=guarded)
        self.indexes += matches.indexes
        form, columns = self._join(edge)
        subquery = matches.subquery(columns)
        before, _, after = form.rpartition("{}")
        return lambda call: (sql := subquery(call)) and f"{before}{sql}{after}"

    def _join(self, edge: plans.Edge) -> tuple[str, str]:
        """A condition with `{}` for the subquery of the matches, and that subquery's columns."""
        column, field = _ID_COLUMNS.get(edge.keys), descend("payload", edge.keys)
        if edge.holder == "same":
            return "id IN ({})", "id"
        if edge.holder == "match":
            held = column or f"memql.strings({field})"
            short = f"memql.without_prefix(held, {prefix(self._concept.id)})"
            return f"id IN (SELECT {short} FROM ({{}}) AS matches)", f"{held} AS held"
        if column:
            return f"{column} IN ({{}})", "id"
        canonical = f"{prefix(edge.concept)} || id"
        if declared_type(self._concept, edge.keys).name != "string":
            links = f"memql.strings({field}) AS held"
            return f"EXISTS (SELECT FROM {links} WHERE held IN ({{}}))", canonical
        [key] = keys_of(self._concept, plans.Path(edge.keys))
        if all(key.sql != other.sql for other in self._seeks.order):
            self.indexes.append(index(self._concept, [key], self._seeks.order))
        wanted = text_key(canonical)
        return f"({key.sql}, {key.whole}) IN ({{}})", f"{wanted.sql}, {wanted.whole}"


def _opaque(clause: Clause) -> Clause:
    """The same condition, in a form that the planner expects nearly every row to pass.

    It has no statistics on fields. Left to guess, it expects a handful of rows, and sorts all that
    match instead of reading one page from the index.
    """

    def lower(call: Call) -> Condition:
        condition = clause(call)
        return condition if isinstance(condition, bool) else f"nullif({condition}, false) NOTNULL"

    return lower
