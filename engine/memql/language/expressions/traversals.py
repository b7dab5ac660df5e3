"""Lowers `parentOf`, `childOf` and the like to the edges by which they can reach a row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Final, Literal, NoReturn

from memql.errors import Invalid
from memql.language import plans
from memql.language.concepts import Concept
from memql.language.expressions import calls, catalog
from memql.language.expressions.site import World, row_of
from memql.language.scope import Scope
from memql.language.syntax import nodes
from memql.language.syntax.tokens import Token

if TYPE_CHECKING:
    from memql.language.expressions.lowering import Lowering


_FIELD_CODES: Final = ("lower_unknown_field", "lower_optional_hop")


@dataclass(frozen=True, slots=True)
class _Step:
    """To the filtered row, from a row of `start`."""

    start: str
    holder: Literal["match", "row", "same"]
    keys: tuple[str, ...] = ()
    label: str | None = None


def lower(lowering: "Lowering", call: nodes.Function) -> plans.Predicate:
    site, never = lowering.site, plans.Constant(lambda _: False)
    if calls.is_retired_contains(site, call):
        return never
    labelled = len(call.arguments) > 1 and call.name != "ids"
    if not calls.check_arguments(site, call, "vp" if labelled else "p"):
        return never
    first, function = call.arguments[0], call.arguments[-1]
    label = first.value if isinstance(first, nodes.Literal) else None
    if not isinstance(function, nodes.Lambda) or (labelled and not isinstance(label, str)):
        return lowering.refuse(first.at, "a traversal's label is a string", "write it as a literal")
    if lowering.negated:
        return lowering.refuse(call.at, "a traversal cannot be negated", "negate inside its lambda")
    rows = [p for p in lowering.compiler.parameters.values() if p.place == plans.Path(())]
    concept = rows[-1].concept if rows else None
    steps = list(_steps(site.world, call.name, concept.id)) if concept else []
    if concept and call.name == "ids":
        steps = [_Step(concept.id, "same")]
    chosen = [step for step in steps if not label or step.label == label]
    if not chosen:
        _test(lowering, function, None)
        return never if steps or not concept else _no_edge(lowering, call, concept)
    starts = [step.start for step in chosen]
    if concept and call.name == "aliasOf":
        return _alias_group(lowering, function, concept, label)
    tests = _tests(lowering, function, starts)
    return plans.Traversal(_edges(chosen, tests))


def _edges(steps: list[_Step], tests: dict[str, plans.Predicate]) -> tuple[plans.Edge, ...]:
    return tuple(
        plans.Edge(step.start, tests[step.start], step.holder, step.keys)
        for step in steps
        if step.start in tests
    )


def _steps(world: World, traversal: str, row: str) -> Iterator[_Step]:
    for declarer, link in world.links.get(row, ()):
        if link.type != catalog.TRAVERSALS[traversal]:
            continue
        holder, held = (declarer.id, link.target) if link.outgoing else (link.target, declarer.id)
        if traversal in ("owns", "aliasOf"):
            from_holder = from_held = True
        elif link.type == "parent":
            # Whichever side declares the edge, it is the child that holds the id.
            from_holder, from_held = traversal == "parentOf", traversal == "childOf"
        else:
            from_holder, from_held = link.outgoing, not link.outgoing
        if from_holder and held == row:
            yield _Step(holder, "match", link.keys, link.label)
        if from_held and holder == row:
            yield _Step(held, "row", link.keys, link.label)


def _alias_group(
    lowering: "Lowering", function: nodes.Lambda, concept: Concept, label: str | None
) -> plans.Traversal:
    """The matches, what they alias, what aliases them, and the other aliases of the same row."""

    def steps_to(row: str) -> list[_Step]:
        steps = _steps(lowering.site.world, "aliasOf", row)
        return [step for step in steps if not label or step.label == label]

    direct = [_Step(concept.id, "same"), *steps_to(concept.id)]
    shared = [
        (step, [other for other in steps_to(step.start) if other.holder == "match"])
        for step in direct
        if step.holder == "row"
    ]
    starts = [step.start for step in direct + [s for _, others in shared for s in others]]
    tests = _tests(lowering, function, starts)
    siblings = [
        plans.Edge(step.start, plans.Traversal(edges), "row", step.keys)
        for step, others in shared
        if (edges := _edges(others, tests))
    ]
    return plans.Traversal((*_edges(direct, tests), *siblings))


def _tests(
    lowering: "Lowering", function: nodes.Lambda, starts: list[str]
) -> dict[str, plans.Predicate]:
    """The lambda over each concept that it fits best.

    The author never names that concept, so a field that none of them declares is only a warning.
    """
    site = lowering.site
    trials = {start: _trial(lowering, function, start) for start in dict.fromkeys(starts)}
    for tolerated in ((), _FIELD_CODES):
        fitting = {
            start: (test, problems)
            for start, (test, problems) in trials.items()
            if all(code in tolerated for _, code, _ in problems)
        }
        if fitting:
            for problem in fitting[min(fitting)][1]:
                site.owner.warn(*problem)
            return {start: test for start, (test, _) in fitting.items()}
    for problem in trials[starts[0]][1]:
        site.refuse(*problem)
    return {}


def _trial(
    lowering: "Lowering", function: nodes.Lambda, start: str
) -> tuple[plans.Predicate, list[tuple[Token, str, str]]]:
    problems: list[tuple[Token, str, str]] = []
    site = replace(lowering.site, refuse=lambda *problem: problems.append(problem))
    quiet = replace(lowering, compiler=replace(lowering.compiler, site=site))
    return _test(quiet, function, site.world.by_id[start]), problems


def _test(lowering: "Lowering", function: nodes.Lambda, concept: Concept | None) -> plans.Predicate:
    name, outer = function.parameters[0], lowering.compiler.parameters
    # The innermost row comes last, which is how a traversal within this one finds it.
    compiler = replace(lowering.compiler, parameters={k: p for k, p in outer.items() if k != name})
    inner = replace(lowering, compiler=compiler, outer=frozenset(outer))
    return inner.within(name, replace(row_of(concept), place=plans.Path(()))).predicate(
        function.body
    )


def _no_edge(lowering: "Lowering", call: nodes.Function, concept: Concept) -> plans.Constant:
    kind = catalog.TRAVERSALS[call.name]
    message = f"no `{kind}` relationship leads `{call.name}` to {concept.name}: declare one"
    lowering.site.owner.warn(call.at, "traversal_without_edge", message)

    def fail(_: Scope) -> NoReturn:
        raise Invalid("traversal_without_edge", message)

    return plans.Constant(fail)
