"""An expression outside any declaration, compiled with a checked program's names in reach."""

from collections.abc import Mapping
from dataclasses import dataclass

from memql.errors import Invalid
from memql.language import plans
from memql.language.checker import Checked
from memql.language.concepts import Field
from memql.language.diagnostics import Refusal, render
from memql.language.expressions.compiler import compile_plain, compile_test, is_row_lambda
from memql.language.expressions.lowering import lower
from memql.language.expressions.site import Site, row_of
from memql.language.names import Declared
from memql.language.scope import Evaluator, RowTest
from memql.language.sources import Findings, Unit
from memql.language.syntax import nodes
from memql.language.syntax.parser import File, clean, parse_expression
from memql.language.syntax.tokens import Token


class Refused(Invalid):
    """Has the code of the first refusal, and all of them rendered as its message."""

    def __init__(self, refusals: list[Refusal]) -> None:
        super().__init__(refusals[0].code, "\n".join(map(render, refusals)))
        self.refusals = refusals


@dataclass(frozen=True, slots=True)
class Filter:
    """One `row => ...` in both of its forms, which must select the same rows."""

    plan: plans.Predicate
    test: RowTest


def compile_expression(checked: Checked, source: str, namespace: str = "") -> Evaluator:
    """A `row => ...` lambda is applied to the name `row` of the scope. Raises `Refused`."""
    site, expr = _parsed(checked, source, namespace)
    if isinstance(expr, nodes.Lambda) and is_row_lambda(site, expr):
        test = compile_test(site, expr, row_of(None))
        _raise_if_refused(site)
        return lambda scope: test(scope, scope.names.get("row"))
    evaluate = compile_plain(site, expr)
    _raise_if_refused(site)
    return evaluate


def compile_filter(
    checked: Checked, source: str, concept: str, args: Mapping[str, Field] | None = None
) -> Filter:
    """As a query over the concept with that id would have it. Raises `Refused`."""
    row = row_of(checked.world.by_id[concept])
    site, expr = _parsed(checked, source, checked.world.by_id[concept].namespace)
    site.args = args or {}
    if not isinstance(expr, nodes.Lambda):
        site.refuse(expr.at, "retired_filter_without_lambda", "a filter is `row => ...`")
    elif is_row_lambda(site, expr):
        plan = lower(site, expr, row)
        _raise_if_refused(site)
        site.refuse = lambda *_: None
        return Filter(plan, compile_test(site, expr, row))
    raise Refused(site.owner.unit.findings.refusals.in_order())


def _parsed(checked: Checked, source: str, namespace: str) -> tuple[Site, nodes.Expr]:
    text = clean(source)
    unit = Unit("", "expression", namespace, "bundle", File(text), {}, Findings())
    start = Token("END", "", 0, 1, starts_line=True)
    owner = Declared(unit, nodes.Declaration(start, "expression", "", None, ()))
    expr = parse_expression(text)
    if isinstance(expr, list):
        for mistake in expr:
            unit.refuse(mistake.at, mistake.code, mistake.message)
        raise Refused(unit.findings.refusals.in_order())
    site = Site(checked.world, owner, unit.refuse, "alone", event=True)
    site.binding = lambda name: name.name == "row"
    return site, expr


def _raise_if_refused(site: Site) -> None:
    if refusals := site.owner.unit.findings.refusals.in_order():
        raise Refused(refusals)
