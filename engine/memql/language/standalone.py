"""An expression outside any declaration, compiled with a checked program's names in reach."""

from collections.abc import Mapping
from dataclasses import dataclass

from memql.errors import Invalid, NotFound
from memql.language import plans
from memql.language.checker import Checked
from memql.language.concepts import Field
from memql.language.diagnostics import Refusal, render, suggest
from memql.language.expressions.compiler import Compiler, compile_plain, compile_test, is_row_lambda
from memql.language.expressions.lowering import lower
from memql.language.expressions.site import Site, row_of
from memql.language.names import Declared
from memql.language.program import Program
from memql.language.scope import Evaluator, RowTest, Scope
from memql.language.sources import Findings, Report, Unit
from memql.language.syntax import nodes
from memql.language.syntax.parser import File, clean, parse_expression
from memql.language.syntax.tokens import Token
from memql.language.values import Value, as_plain


class Refused(Invalid):
    """Has the code of the first refusal, and all of them rendered as its message."""

    def __init__(self, refusals: list[Refusal]) -> None:
        super().__init__(refusals[0].code, "\n".join(map(render, refusals)))

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True, slots=True)
class Filter:
    """One `row => ...` in both of its forms, which must select the same rows."""

    plan: plans.Predicate
    test: RowTest


def compile_expression(checked: Checked, source: str, namespace: str = "") -> Evaluator:
    """A lambda is applied to the scope's `row`, or as `actor => ...` to its actor."""
    site, expr = _parsed(checked, source, namespace)
    if isinstance(expr, nodes.Lambda) and list(expr.parameters) == ["actor"]:
        evaluate = compile_plain(site, expr.body)
    elif isinstance(expr, nodes.Lambda) and is_row_lambda(site, expr):
        evaluate = _applied_to_row(site, expr)
    else:
        evaluate = compile_plain(site, expr)
    _raise_if_refused(site)
    return evaluate


def _applied_to_row(site: Site, function: nodes.Lambda) -> Evaluator:
    """A field on its own is a condition, as in a filter. What is computed is shown as it is."""
    parameter, body = row_of(None), function.body
    compiler = Compiler(site, {function.parameters[0]: parameter})
    is_read = isinstance(body, nodes.Member)
    evaluate = compiler.whole(body, compiler.condition(body) if is_read else compiler.value(body))

    def apply(scope: Scope) -> Value:
        scope.parameters[parameter] = scope.names.get("row")
        return as_plain(evaluate(scope))

    return apply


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


def find_logic(checked: Checked, name: str, namespace: str = "") -> tuple[Program, str]:
    """The program, and the qualified name in it of a logic whose namespace may be left out."""
    if checked.program is None:
        raise Refused(checked.refusals)
    logic = checked.program.logic
    exact = [full for full in (name, f"{namespace}.{name}") if full in logic]
    found = exact[:1] or [full for full in logic if full.endswith(f".{name}")]
    if len(found) > 1:
        raise Invalid("construct_ambiguous", f"say which logic you mean: {', '.join(found)}")
    if not found:
        hint = suggest(name, [full.rpartition(".")[2] for full in logic]) or "; name its --bundle"
        raise NotFound("construct_unknown", f"there is no logic `{name}`{hint}")
    return checked.program, found[0]


def _parsed(checked: Checked, source: str, namespace: str) -> tuple[Site, nodes.Expr]:
    text = clean(source)
    unit = Unit(
        "", "expression", namespace, "bundle", File(text), {}, Findings(Report(stops=False))
    )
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
