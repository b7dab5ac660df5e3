"""An expression outside any declaration, compiled with a checked program's names in reach."""

from memql.errors import Invalid, NotFound
from memql.language.checker import Checked
from memql.language.diagnostics import Refusal, render, suggest
from memql.language.expressions.compiler import Compiler, compile_plain, is_row_lambda
from memql.language.expressions.inference import infer
from memql.language.expressions.site import Site, World, row_of
from memql.language.names import Declared
from memql.language.program import Program
from memql.language.scope import Evaluator, Scope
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


def compile_expression(checked: Checked, source: str) -> Evaluator:
    """A lambda is applied to the scope's `row`, or as `actor => ...` to its actor."""
    site, expr = _parsed(checked, source)
    if isinstance(expr, nodes.Lambda) and list(expr.parameters) == ["actor"]:
        evaluate = compile_plain(site, expr.body)
    elif isinstance(expr, nodes.Lambda) and is_row_lambda(site, expr):
        evaluate = _applied_to_row(site, expr)
    else:
        evaluate = compile_plain(site, expr)
    if refusals := site.owner.unit.findings.refusals.in_order():
        raise Refused(refusals)
    return evaluate


def _applied_to_row(site: Site, function: nodes.Lambda) -> Evaluator:
    parameter, body = row_of(None), function.body
    compiler = Compiler(site, {function.parameters[0]: parameter})
    is_filter = _reads_as_filter(site.world, function)
    evaluate = compiler.whole(body, compiler.condition(body) if is_filter else compiler.value(body))

    def apply(scope: Scope) -> Value:
        scope.parameters[parameter] = scope.names.get("row")
        return as_plain(evaluate(scope))

    return apply


def _reads_as_filter(world: World, function: nodes.Lambda) -> bool:
    """Whether the lambda hands on a field that a bundle could filter by, and so is a condition."""
    rows = [row_of(concept) for concept in world.by_id.values() if concept.origin != "core"]

    def may_be_bool(expr: nodes.Expr) -> bool:
        if isinstance(expr, nodes.Ternary):
            return may_be_bool(expr.then) and may_be_bool(expr.otherwise)
        types = [infer(expr, {function.parameters[0]: row}, {}) for row in rows]
        return bool(rows) and all(known is None or known.name == "bool" for known in types)

    return isinstance(function.body, nodes.Member | nodes.Ternary) and may_be_bool(function.body)


def find_logic(checked: Checked, name: str) -> tuple[Program, str]:
    """The program, and the qualified name in it of a logic whose namespace may be left out."""
    if checked.program is None:
        raise Refused(checked.refusals)
    logic = checked.program.logic
    found = [name] if name in logic else [full for full in logic if full.endswith(f".{name}")]
    found = [full for full in found if logic[full].origin != "core"] or found
    if len(found) > 1:
        raise Invalid("construct_ambiguous", f"say which logic you mean: {', '.join(found)}")
    if not found:
        hint = suggest(name, [full.rpartition(".")[2] for full in logic]) or "; name its --bundle"
        raise NotFound("construct_unknown", f"there is no logic `{name}`{hint}")
    return checked.program, found[0]


def _parsed(checked: Checked, source: str) -> tuple[Site, nodes.Expr]:
    text = clean(source)
    unit = Unit("", "expression", "", "bundle", File(text), {}, Findings(Report(stops=False)))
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
