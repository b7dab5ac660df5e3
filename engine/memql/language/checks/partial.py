"""Tells, from what is known at load, whether a write is sure to fail a trigger's filter."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from memql.errors import Invalid
from memql.language.expressions import calls
from memql.language.expressions.compiler import compile_test
from memql.language.expressions.site import Parameter, Site
from memql.language.scope import Ambient, Scope
from memql.language.syntax import nodes, trees
from memql.language.values import Payload


def literals(entries: Sequence[nodes.Entry], arguments: Mapping[str, nodes.Expr]) -> Payload:
    """The entries whose value is a literal, written in place or passed as an argument."""
    known: Payload = {}
    for entry in entries:
        value = entry.value
        match trees.dotted(value):
            case ("args", name) if name in arguments:
                value = arguments[name]
        if isinstance(value, nodes.Literal):
            known[entry.name] = value.value
    return known


def cannot_pass(site: Site, function: nodes.Lambda, known: Payload) -> bool:
    quiet = replace(site, position="alone", refuse=lambda *_: None)
    return bool(known) and _truth(quiet, function, function.body, known) is False


def _truth(site: Site, function: nodes.Lambda, expr: nodes.Expr, known: Payload) -> bool | None:
    """None where it depends on a value that is not known."""
    row = function.parameters[0]
    match expr:
        case nodes.Prefix(operator="!"):
            operand = _truth(site, function, expr.operand, known)
            return None if operand is None else not operand
        case nodes.Infix(operators=["&&" | "||" as symbol, *_]):
            decisive = symbol == "||"
            operands = [_truth(site, function, operand, known) for operand in expr.operands]
            return decisive if decisive in operands else None if None in operands else not decisive
        case nodes.Function(arguments=[nodes.Name(name=subject)]) if subject == row:
            declared = calls.find_predicate(site, expr.name)
            if applied := declared and site.world.predicates.get(declared):
                inner = replace(site, owner=applied.declared)
                plain = not applied.parameter.paths and not applied.on_actor
                return (
                    _truth(inner, applied.function, applied.function.body, known) if plain else None
                )
    if not _reads_only(expr, row, known):
        return None
    test = compile_test(site, nodes.Lambda(function.at, [row], expr), Parameter())
    try:
        return test(Scope(known, None, Ambient()), known)
    except Invalid:
        return None


def _reads_only(expr: nodes.Expr, row: str, known: Payload) -> bool:
    match expr:
        case nodes.Member(of=nodes.Name(name=root)):
            return root in (row, "args") and expr.name in known
        case nodes.Name() | nodes.Lambda():
            return False
    return all(_reads_only(child, row, known) for child in trees.children(expr))
