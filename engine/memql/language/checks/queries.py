"""Queries: their clauses, and how those may be combined."""

from collections.abc import Mapping
from typing import Final, cast

from memql.language import plans
from memql.language.checks import access
from memql.language.checks.common import common, subject_concept
from memql.language.checks.shapes import Shape
from memql.language.concepts import Concept
from memql.language.constructs import Query, SortKey
from memql.language.diagnostics import suggest
from memql.language.expressions.compiler import compile_test, compile_value, is_row_lambda
from memql.language.expressions.inference import field_at
from memql.language.expressions.lowering import lower
from memql.language.expressions.site import Site, World, row_of
from memql.language.instants import parse_instant, parse_span
from memql.language.names import Declared
from memql.language.scope import Evaluator
from memql.language.syntax import nodes, trees
from memql.language.values import is_blank

MAX_PAGE_SIZE: Final = 10_000

_SORT_COLUMNS: Final = tuple(
    f"row.{c}" for c in ("id", "concept", "type", "createdAt", "createdBy")
)
_EXCLUDES: Final = {
    "count": ("shape", "sort", "paginate", "refine"),
    "@unbounded": ("sort", "paginate", "count"),
}


def check(world: World, declared: Declared, shapes: Mapping[Declared, Shape | None]) -> Query:
    concept, shared = subject_concept(world, declared), common(world, declared)
    site, row = Site.of(world, declared, shared["args"].fields), row_of(concept)
    clauses = _clauses(declared)
    _check_annotations(declared)
    test, refine = _lambda(site, clauses.get("filter")), _lambda(site, clauses.get("refine"))
    if concept and test:
        access.check_user_scope(declared, concept, test, [test, refine or test])
    shape = (
        _shape(world, declared, concept, clauses["shape"], shapes) if "shape" in clauses else None
    )
    return Query(
        **shared,
        concept=concept.id if concept else "",
        filter=lower(site, test, row) if test else None,
        sort=_sort(declared, concept, clauses["sort"]) if concept and "sort" in clauses else (),
        page_size=_page_size(declared, clauses["paginate"]) if "paginate" in clauses else None,
        unbounded="unbounded" in declared.notes,
        refine=compile_test(site.at("refine"), refine, row) if refine else None,
        count="count" in clauses,
        as_of=_as_of(site, clauses["asOf"]) if "asOf" in clauses else None,
        shape={key: held.source for key, held in shape.keys.items()} if shape else None,
    )


def _clauses(declared: Declared) -> dict[str, nodes.Clause]:
    clauses: dict[str, nodes.Clause] = {}
    for clause in declared.node.all(nodes.Clause):
        at, name = clause.at, clause.at.text
        if name in clauses:
            declared.refuse(at, "query_clause_duplicate", f"`{name}` is written twice: keep one")
        elif clauses and not at.starts_line:
            declared.refuse(at, "syntax_error", f"`{name}` starts a clause: give it its own line")
        if clause.values[1:] and name != "sort":
            code = "retired_comma_connective" if name in ("filter", "refine") else "syntax_error"
            message = f"`{name}` takes one expression; join conditions with `&&` or `||`"
            declared.refuse(clause.values[1].at, code, message)
        clauses.setdefault(name, clause)
    present = [*clauses, "@unbounded"] if "unbounded" in declared.notes else [*clauses]
    for name in present:
        for other in clauses.keys() & _EXCLUDES.get(name, ()):
            message = f"`{other}` does not go with `{name}`: remove one"
            declared.refuse(clauses[other].at, "query_clause_conflict", message)
    if "refine" in clauses and "paginate" not in clauses:
        message = "`refine` filters a page: add `paginate`"
        declared.refuse(clauses["refine"].at, "query_clause_conflict", message)
    return clauses


def _check_annotations(declared: Declared) -> None:
    if (reason := declared.notes.get("unbounded")) and is_blank(reason.values[0]):
        declared.refuse(reason.at, "annotation_value", "@unbounded takes the reason for it")
    if cache := declared.notes.get("cache"):
        ttl = str(cache.keys.get("ttl", *cache.values))
        if not ttl.isdecimal() and parse_span(ttl) is None:
            declared.refuse(
                cache.at, "annotation_value", "@cache takes whole seconds, or 0 for none"
            )


def _lambda(site: Site, clause: nodes.Clause | None) -> nodes.Lambda | None:
    if clause is None:
        return None
    function, name = clause.values[0], clause.at.text
    if isinstance(function, nodes.Lambda):
        return function if is_row_lambda(site.at("sql"), function) else None
    message = f'`{name}` takes a lambda, as in `{name} row => row.state == "open"`'
    site.refuse(clause.at, "retired_filter_without_lambda", message)
    return None


def _sort(declared: Declared, concept: Concept, clause: nodes.Clause) -> tuple[SortKey, ...]:
    keys: list[SortKey] = []
    after_key = False
    for written in clause.values:
        word = written.value if isinstance(written, nodes.Literal) else None
        if not isinstance(word, str):
            declared.refuse(
                written.at, "syntax_error", '`sort` takes strings: `sort "title", "asc"`'
            )
            return ()
        if after_key and word.lower() in ("asc", "desc"):
            keys[-1:] = [SortKey(key.by, word.lower() == "desc") for key in keys[-1:]]
            after_key = False
            continue
        path = tuple(word.split("."))
        if word in _SORT_COLUMNS:
            keys.append(SortKey(plans.Column(cast("plans.Intrinsic", path[1])), descending=True))
        elif field_at(concept.schema.fields, path):
            keys.append(SortKey(plans.Path(path), descending=True))
        else:
            _refuse_sort_word(declared, concept, written, word, after_key)
        after_key = True
    return tuple(keys)


def _refuse_sort_word(
    declared: Declared, concept: Concept, written: nodes.Expr, word: str, after_key: bool
) -> None:
    hint = suggest(word, concept.schema.fields)
    if f"row.{word}" in _SORT_COLUMNS:
        hint = f': write "row.{word}"'
    like_direction = suggest(word, ("asc", "ascending", "desc", "descending"))
    if after_key and (like_direction or not (hint or "." in word)):
        message = f'"{word}" is no field of {concept.name}, and a direction is "asc" or "desc"'
        declared.refuse(written.at, "sort_direction_unknown", message)
    else:
        hint = hint or f"; a key is a field, or one of {', '.join(_SORT_COLUMNS)}"
        declared.refuse(written.at, "sort_key_unknown", f'{concept.name} has no "{word}"{hint}')


def _page_size(declared: Declared, clause: nodes.Clause) -> int | None:
    size = trees.whole_number(clause.values[0])
    if size is None or not 1 <= size <= MAX_PAGE_SIZE:
        message = f"`paginate` takes a whole number from 1 to {MAX_PAGE_SIZE:,}"
        declared.refuse(clause.at, "query_page_size", message)
    return size


def _as_of(site: Site, clause: nodes.Clause) -> Evaluator | None:
    match clause.values[0]:
        case nodes.Name(name="latest"):
            return None
        case nodes.Literal(value=instant) if parse_instant(instant):
            return lambda _: instant
        case nodes.Infix(
            operators=["??"],
            operands=[nodes.Member(of=nodes.Name(name="args")) as given, nodes.Name(name="latest")],
        ):
            read = compile_value(site, given)
            return lambda scope: None if is_blank(value := read(scope)) else value
    message = "`asOf` takes `latest`, an RFC 3339 string, or `args.<name> ?? latest`"
    site.refuse(clause.at, "query_as_of", message)
    return None


def _shape(
    world: World,
    declared: Declared,
    concept: Concept | None,
    clause: nodes.Clause,
    shapes: Mapping[Declared, Shape | None],
) -> Shape | None:
    name = clause.values[0]
    if not isinstance(name, nodes.Name):
        declared.refuse(name.at, "syntax_error", "`shape` takes the name of a shape")
        return None
    found = world.names.require(declared, name.at, name.name, "shape_unknown", "shape")
    shape = shapes[found] if found else None
    if shape and shape.concept and concept and shape.concept.id != concept.id:
        message = f"`{name.name}` is a shape of {shape.concept.name}, not of {concept.name}"
        declared.refuse(name.at, "shape_unknown", message)
    return shape
