"""Lowers a predicate over a row to a plan. What SQL cannot do is refused, never run in process."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Final, cast

from memql.language import plans
from memql.language.expressions import calls, catalog, reads, traversals
from memql.language.expressions.compiler import Compiler
from memql.language.expressions.operators import COMPARISONS
from memql.language.expressions.site import INTRINSICS, NamedPredicate, Parameter, Site, row_of
from memql.language.syntax import nodes, trees
from memql.language.syntax.tokens import Token

MAX_PLAN_NODES: Final = 5000
ROW: Final = plans.Path(())
REFUSED: Final = plans.Constant(reads.nothing)


class _PlanTooLarge(Exception):
    pass


def lower(site: Site, function: nodes.Lambda, parameter: Parameter) -> plans.Predicate:
    """`function` has passed `is_row_lambda`."""
    compiler = Compiler(site.at("sql"), {function.parameters[0]: replace(parameter, place=ROW)})
    try:
        return Lowering(compiler, itertools.count()).predicate(function.body)
    except _PlanTooLarge:
        message = f"with its specs written out, this has more than {MAX_PLAN_NODES:,} conditions"
        site.refuse(function.at, "lower_cost_over_budget", message)
        return REFUSED


@dataclass(frozen=True, slots=True)
class Lowering:
    compiler: Compiler
    counter: Iterator[int]
    negated: bool = False
    outer: frozenset[str] = frozenset()
    """The parameters outside the nearest traversal, which its lambda may not read."""

    @property
    def site(self) -> Site:
        return self.compiler.site

    def predicate(self, expr: nodes.Expr) -> plans.Predicate:
        if next(self.counter) > MAX_PLAN_NODES:
            raise _PlanTooLarge
        if not self._reads_row(expr):
            return plans.Constant(self.compiler.whole(expr, self.compiler.condition(expr)))
        self.compiler.check_boolean(expr)
        match expr:
            case nodes.Infix(operators=["&&" | "||" as symbol, *_]):
                operands = tuple([self.predicate(operand) for operand in expr.operands])
                return plans.And(operands) if symbol == "&&" else plans.Or(operands)
            case nodes.Infix(operators=[symbol], operands=[left, right]) if symbol in COMPARISONS:
                if symbol == "in":
                    self._require_list(right, "in")
                elif symbol == "startsWith":
                    self._refuse_list(left, "startsWith")
                operator = cast("Any", "==" if symbol == "!=" else symbol)
                comparison = plans.Compare(operator, self.operand(left), self.operand(right))
                return plans.Not(comparison) if symbol == "!=" else comparison
            case nodes.Prefix(operator="!"):
                return self._negation(expr.operand)
            case nodes.Ternary():
                branches = [self.compiler.type_of(part) for part in (expr.then, expr.otherwise)]
                if any(branch and branch.name != "bool" for branch in branches):
                    return self.refuse(expr.at, f"{_spoken(expr)} cannot run in SQL")
                then = plans.And((self.predicate(expr.condition), self.predicate(expr.then)))
                otherwise = (self._negation(expr.condition), self.predicate(expr.otherwise))
                return plans.Or((then, plans.And(otherwise)))
            case nodes.Method(name="any" | "all" | "includes"):
                return self._method(expr)
            case nodes.Function(name=name) if name in catalog.TRAVERSALS:
                return traversals.lower(self, expr)
            case nodes.Function(name=name) if name not in catalog.FUNCTIONS:
                predicate = calls.applied(self.compiler, expr)
                return self._inline(predicate, expr) if predicate else REFUSED
        operand = self.operand(expr)
        return plans.IsTrue(operand) if isinstance(operand, plans.Column | plans.Path) else REFUSED

    def operand(self, expr: nodes.Expr) -> plans.Operand:
        if not self._reads_row(expr):
            return plans.Constant(self.compiler.whole(expr, self.compiler.value(expr)))
        if isinstance(expr, nodes.Method) and expr.name == "count" and not expr.arguments:
            counted = self.operand(expr.of)
            if isinstance(counted, plans.Column | plans.Path):
                return plans.Count(counted)
        place = self._place(expr)
        if place is None:
            self.compiler.value(expr)
            return self.refuse(expr.at, f"{_spoken(expr)} cannot run in SQL")
        if place == ROW:
            return self.refuse(
                expr.at, "the row itself is not a value", "compare one of its fields"
            )
        if place.element is None and place.keys[0] in INTRINSICS:
            return plans.Column(cast("plans.Intrinsic", place.keys[0]), place.keys[1:])
        return place

    def refuse(self, at: Token, problem: str, fix: str = "") -> plans.Constant:
        fix = fix or "compare a plain field with a value, or test this in `refine`"
        self.site.refuse(at, "lower_refused", f"{problem}: {fix}")
        return REFUSED

    def _place(self, expr: nodes.Expr) -> plans.Path | None:
        root, members = trees.chain(expr)
        parameter = (
            self.compiler.parameters.get(root.name) if isinstance(root, nodes.Name) else None
        )
        if parameter is None or parameter.place is None:
            return None
        if root.at.text in self.outer:
            self.refuse(root.at, "a traversal cannot read the outer row", "read its own parameter")
        if reads.check_hyphens(self.site, *members):
            reads.check_fields(self.site, parameter.type, members)
        return replace(parameter.place, keys=parameter.place.keys + parameter.keys(members))

    def _reads_row(self, expr: nodes.Expr, shadowed: tuple[str, ...] = ()) -> bool:
        if isinstance(expr, nodes.Name):
            return expr.name in self.compiler.parameters and expr.name not in shadowed
        if isinstance(expr, nodes.Function) and expr.name in catalog.TRAVERSALS:
            return True
        if isinstance(expr, nodes.Lambda):
            shadowed = (*shadowed, *expr.parameters)
        for child in trees.children(expr):  # noqa: SIM110 (a generator would recurse through C)
            if self._reads_row(child, shadowed):
                return True
        return False

    def _negation(self, expr: nodes.Expr) -> plans.Not:
        return plans.Not(replace(self, negated=True).predicate(expr))

    def within(self, name: str, parameter: Parameter) -> "Lowering":
        compiler = self.compiler.within({name: parameter})
        return replace(self, compiler=compiler, outer=self.outer - {name})

    def _method(self, call: nodes.Method) -> plans.Predicate:
        receiver = self.operand(call.of)
        if not calls.check_arguments(self.site, call, catalog.METHODS[call.name].takes):
            return REFUSED
        [argument] = call.arguments
        if not isinstance(argument, nodes.Lambda):
            self._refuse_list(call.of, "includes")
            return plans.Compare("includes", receiver, self.operand(argument))
        if not isinstance(receiver, plans.Constant | plans.Path):
            return self.refuse(call.at, f"`{call.name}` needs a list", "apply it to a list field")
        self._require_list(call.of, call.name)
        known, number = self.compiler.type_of(call.of), next(self.counter)
        element = Parameter(known.element if known else None, place=plans.Path((), number))
        test = self.within(argument.parameters[0], element).predicate(argument.body)
        return plans.Quantified("any" if call.name == "any" else "all", receiver, number, test)

    def _require_list(self, expr: nodes.Expr, user: str) -> None:
        """SQL makes a wrong type false, so a list mixed up with a string would just find no row."""
        known = self.compiler.type_of(expr)
        if known and known.name != "list":
            problem = f"`{user}` needs a list, and this is of type {known.name}"
            self.refuse(expr.at, problem, "compare with `==`, or search a string with `includes`")

    def _refuse_list(self, expr: nodes.Expr, user: str) -> None:
        known = self.compiler.type_of(expr)
        if known and known.name == "list":
            problem = f"`{user}` searches a string, and this is a list"
            self.refuse(expr.at, problem, "write `value in list`, or `list.any(x => ...)`")

    def _inline(self, predicate: NamedPredicate, call: nodes.Function) -> plans.Predicate:
        [subject] = call.arguments
        place, declared = self._place(subject), predicate.declared
        if place is None or (declared.kind == "spec" and place != ROW):
            return self.refuse(
                subject.at, f"`{call.name}` needs a row", "apply it to the parameter"
            )
        parameter = predicate.parameter
        if declared.kind == "trait":
            concept = self.compiler.parameters[trees.dotted(subject)[0]].concept
            parameter = (
                row_of(concept) if place == ROW else Parameter(self.compiler.type_of(subject))
            )

        def blame(_: Token, code: str, message: str) -> None:
            # A trait cannot know which concepts make an object optional.
            if code != "lower_optional_hop":
                self.site.refuse(call.at, code, f"in {declared.kind} {declared.name}, {message}")

        site = Site(self.site.world, declared, blame, "sql", actor="forbidden")
        compiler = Compiler(
            site, {predicate.function.parameters[0]: replace(parameter, place=place)}
        )
        return Lowering(compiler, self.counter, self.negated).predicate(predicate.function.body)


def _spoken(expr: nodes.Expr) -> str:
    if isinstance(expr, nodes.Method | nodes.Function):
        return f"`{expr.name}(...)` of the row"
    if isinstance(expr, nodes.Infix | nodes.Prefix | nodes.Ternary):
        return f"`{expr.at.text}` on the row, as a value,"
    return "a value made from the row"
