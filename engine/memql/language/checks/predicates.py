"""Specs and traits: named predicates, which behave as if written out where they are applied."""

from collections.abc import Mapping
from dataclasses import replace

from memql.language import graphs
from memql.language.checks.shapes import Shape
from memql.language.concepts import Type
from memql.language.expressions import calls, inference
from memql.language.expressions.compiler import Compiler, compile_named_test, is_row_lambda
from memql.language.expressions.lowering import lower
from memql.language.expressions.site import NamedPredicate, Parameter, Site, World, row_of
from memql.language.names import Declared
from memql.language.scope import RowTest
from memql.language.syntax import nodes, trees
from memql.language.syntax.roles import MAX_DEPTH


def check(world: World, shapes: Mapping[Declared, Shape | None]) -> None:
    """Fills in the world's predicates, each after those that it applies."""
    graph = {
        declared: _applies(world, declared) for declared in world.names.of_kind("spec", "trait")
    }
    for component in graphs.components(graph):
        declared = component[0]
        if graphs.is_cycle(graph, component):
            names = ", ".join(member.name for member in component[:10])
            declared.refuse(declared.node.at, "predicate_cycle", f"it applies itself ({names})")
            continue
        applied = [
            world.predicates[other] for other in graph[declared] if other in world.predicates
        ]
        height = inference.height(declared.node.expression)
        height += max([other.height for other in applied], default=0)
        if applied and height > 2 * MAX_DEPTH:
            message = "with the specs that it applies written out, this nests too deeply"
            declared.refuse(declared.node.at, "nesting_too_deep", message)
            continue
        predicate = _predicate(world, declared, shapes, height)
        if predicate and len(applied) == len(graph[declared]):
            world.predicates[declared] = predicate
    for declared in world.names.of_kind("concept"):
        _grant_via(world, declared)


def _site(world: World, declared: Declared) -> Site:
    return Site(world, declared, declared.refuse, "refine", actor="forbidden")


def _applies(world: World, declared: Declared) -> list[Declared]:
    site = _site(world, declared)
    named = [p.name for p in trees.walk(declared.node.expression) if isinstance(p, nodes.Function)]
    return [found for name in named if (found := calls.find_predicate(site, name))]


def _predicate(
    world: World, declared: Declared, shapes: Mapping[Declared, Shape | None], height: int
) -> NamedPredicate | None:
    site, function = _site(world, declared), declared.node.expression
    if not isinstance(function, nodes.Lambda):
        message = "its body is a lambda: write `= row => ...`"
        declared.refuse(function.at, "predicate_without_lambda", message)
        return None
    subject = _subject(world, declared, shapes, function)
    if subject is None:
        return None
    parameter, on_actor = subject
    test: RowTest | None = None
    if on_actor:
        test = compile_named_test(site, function, parameter)
    elif is_row_lambda(site, function):
        lower(site, function, parameter)
        only_sql: list[object] = []
        quiet = replace(site, position="alone", refuse=lambda *refusal: only_sql.append(refusal))
        test = compile_named_test(quiet, function, parameter)
        test = None if only_sql else test
    if declared.refused:
        return None
    cost = Compiler(site).cost(function.body)
    return NamedPredicate(declared, function, parameter, on_actor, test, cost, height)


def _subject(
    world: World,
    declared: Declared,
    shapes: Mapping[Declared, Shape | None],
    function: nodes.Lambda,
) -> tuple[Parameter, bool] | None:
    """What the parameter reads, and whether that is the actor."""
    at = declared.node.subject
    if at is None:
        return Parameter(stored=lambda scope: scope.parameters.get(declared, False)), False
    code = "signature_concept_unresolved"
    found = world.names.require(declared, at, at.text, code, "concept", "shape")
    if found in world.concepts:
        return row_of(world.concepts[found]), False
    shape = shapes[found] if found else None
    if found is None or shape is None:
        return None
    on_actor = "actor" in found.notes and list(function.parameters) == ["actor"]
    if "row" not in found.notes and not on_actor:
        message = f"{found.name} is an @actor shape, so the parameter is named `actor`"
        declared.refuse(function.at, "lower_refused", message)
        return None
    keys = {key: held for key, held in shape.keys.items() if held.of_actor == on_actor}
    if "isOwner" in keys:
        keys["isOwner"] = replace(keys["isOwner"], keys=("isClusterOwner",))
    readable = Type("object", fields={key: held.field for key, held in keys.items()})
    paths = {key: held.keys for key, held in keys.items()}
    return Parameter(readable, None if on_actor else shape.concept, paths), on_actor


def _grant_via(world: World, declared: Declared) -> None:
    note, concept = declared.notes.get("rowAuthz"), world.concepts[declared]
    if note is None or "via" not in note.keys:
        return
    row = nodes.Name(note.at, "row")
    function = nodes.Lambda(note.at, ["row"], nodes.Function(note.at, note.keys["via"], [row]))
    grant = lower(_site(world, declared), function, row_of(concept))
    world.add(declared, replace(concept, authz=replace(concept.authz, via=grant)))
