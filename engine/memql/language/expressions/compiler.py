"""Compiles an expression to a closure over a `Scope`, refusing what could never run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from memql.errors import Invalid
from memql.language.concepts import Type
from memql.language.expressions import calls, inference, operators, reads
from memql.language.expressions.site import ROOTS, Parameter, Site
from memql.language.scope import BUDGET, Condition, Evaluator, RowTest, Scope
from memql.language.syntax import nodes, trees
from memql.language.values import MISSING, Payload, Value, as_plain, is_blank, type_name


def compile_value(site: Site, expr: nodes.Expr) -> Evaluator:
    compiler = Compiler(site)
    return compiler.whole(expr, compiler.value(expr))


def compile_plain(site: Site, expr: nodes.Expr) -> Evaluator:
    """For a value that leaves the body, so that its rows become maps. Missing stays missing."""
    evaluate = compile_value(site, expr)

    def plain(scope: Scope) -> Value:
        value = evaluate(scope)
        return value if type(value) is str or value is MISSING else as_plain(value)

    return plain


def compile_payload(site: Site, entries: Sequence[nodes.Entry]) -> Callable[[Scope], Payload]:
    return _map(site, entries, lambda expr: compile_plain(site, expr))


def compile_condition(site: Site, expr: nodes.Expr) -> Condition:
    compiler = Compiler(site)
    return compiler.whole(expr, compiler.condition(expr))


def compile_test(site: Site, function: nodes.Lambda, parameter: Parameter) -> RowTest:
    """`function` has passed `is_row_lambda`."""
    compiler = Compiler(site, {function.parameters[0]: parameter})
    return _applied_to(parameter, compiler.whole(function.body, compiler.condition(function.body)))


def compile_named_test(site: Site, function: nodes.Lambda, parameter: Parameter) -> RowTest:
    """For a spec or a trait, which spends the budget of the expression that applies it."""
    compiler = Compiler(site, {function.parameters[0]: parameter})
    return _applied_to(parameter, compiler.condition(function.body))


def _applied_to(parameter: Parameter, condition: Condition) -> RowTest:
    def test(scope: Scope, row: Value) -> bool:
        scope.parameters[parameter] = row
        return condition(scope)

    return test


def is_row_lambda(site: Site, function: nodes.Lambda) -> bool:
    if len(function.parameters) != 1:
        site.refuse(function.at, "argument_count", "this lambda takes one parameter: `row => ...`")
        return False
    if (name := function.parameters[0]) in (*ROOTS, "steps", "item", "index", "input"):
        message = f"`{name}` is reserved: call the parameter `row`"
        site.refuse(function.at, site.code("body_reserved_name", "lower_refused"), message)
        return False
    return True


def _map(
    site: Site, entries: Sequence[nodes.Entry], compile_entry: Callable[[nodes.Expr], Evaluator]
) -> Callable[[Scope], Payload]:
    compiled: dict[str, Evaluator] = {}
    for entry in entries:
        if entry.name in compiled:
            site.refuse(entry.at, "key_duplicate", f"`{entry.name}` is written twice: keep one")
        compiled[entry.name] = compile_entry(entry.value)
    items = list(compiled.items())
    return lambda scope: {k: v for k, value in items if (v := value(scope)) is not MISSING}


@dataclass(frozen=True, slots=True)
class Compiler:
    site: Site
    parameters: Mapping[str, Parameter] = field(default_factory=dict)

    def within(self, parameters: Mapping[str, Parameter]) -> "Compiler":
        return replace(self, parameters={**self.parameters, **parameters})

    def type_of(self, expr: nodes.Expr) -> Type | None:
        return inference.infer(expr, self.parameters, self.site.args or {})

    def cost(self, expr: nodes.Expr) -> int:
        return inference.cost(expr, lambda name: calls.cost_of(self.site, name))

    def whole(self, expr: nodes.Expr, evaluate: Evaluator) -> Evaluator:
        """Holds an outermost expression to its budget, at load and at each evaluation."""
        if not any(isinstance(part, nodes.Lambda | nodes.Function) for part in trees.walk(expr)):
            return evaluate
        if self.site.position != "alone" and self.cost(expr) > BUDGET:
            message = (
                f"this may visit more than {BUDGET:,} nodes, counting a list of unknown size as "
                f"{inference.UNKNOWN_LENGTH:,}: do not scan one list inside a scan of another"
            )
            self.site.refuse(expr.at, "lower_cost_over_budget", message)

        def budgeted(scope: Scope) -> Value:
            scope.budget = BUDGET
            return evaluate(scope)

        return budgeted

    def value(self, expr: nodes.Expr) -> Evaluator:
        match expr:
            case nodes.Literal(value=constant):
                return lambda _: constant
            case nodes.Name() | nodes.Member():
                return self.traced(expr)[0]
            case nodes.Infix():
                return self._infix(expr)
            case nodes.Method():
                return calls.method(self, expr)
            case nodes.Function():
                return calls.function(self, expr)
            case nodes.List():
                items = [self.value(item) for item in expr.items]
                return lambda scope: [v for item in items if (v := item(scope)) is not MISSING]
            case nodes.Map():
                return _map(self.site, expr.entries, self.value)
            case nodes.Prefix(operator="!"):
                negated = self.condition(expr.operand)
                return lambda scope: not negated(scope)
            case nodes.Prefix():
                operand = self.value(expr.operand)
                return lambda scope: operators.negate(operand(scope))
            case nodes.Ternary():
                holds = self.condition(expr.condition)
                then, otherwise = self.value(expr.then), self.value(expr.otherwise)
                return lambda scope: then(scope) if holds(scope) else otherwise(scope)
            case nodes.Call():
                call = f"{expr.at.text} {expr.name}(...)"
                message = f"a call is a statement of its own: in a body, bind `x := {call}` first"
                code = self.site.code("body_call_in_expression", "lower_refused")
                self.site.refuse(expr.at, code, message)
            case nodes.Lambda():
                message = "a lambda is not a value: pass it to a method such as `any` or `select`"
                self.site.refuse(
                    expr.at, self.site.code("lambda_misplaced", "lower_refused"), message
                )
        return reads.nothing

    def check_boolean(self, expr: nodes.Expr) -> None:
        """Refuses a test of a row that is sure not to be a bool. A body finds out when it runs."""
        if self.site.position not in ("sql", "refine", "filter"):
            return
        known = self.type_of(expr)
        if known.name != "bool" if known else isinstance(expr, nodes.Literal):
            message = "a condition is true or false, and this is neither: compare it with something"
            self.site.refuse(expr.at, "lower_not_boolean", message)

    def condition(self, expr: nodes.Expr) -> Condition:
        self.check_boolean(expr)
        if isinstance(expr, nodes.Ternary):
            holds, then, otherwise = [self.condition(part) for part in trees.children(expr)]
            return lambda scope: then(scope) if holds(scope) else otherwise(scope)
        evaluate, stored = self.traced(expr)
        line = expr.at.line

        def condition(scope: Scope) -> bool:
            value = evaluate(scope)
            if value is True:
                return True
            if value is False or value is None or value is MISSING or stored(scope):
                return False
            message = f"the condition on line {line} must be true or false, not {type_name(value)}"
            raise Invalid("condition_not_boolean", message)

        return condition

    def traced(self, expr: nodes.Expr) -> tuple[Evaluator, Condition]:
        """The value, and whether it is from a stored row, where, as in SQL, a wrong type is false.

        Only a value of the wrong type asks, so the answer may take a second evaluation.
        """
        root, members = trees.chain(expr)
        keys = tuple(hop.name for hop in members)
        if not isinstance(root, nodes.Name):
            reads.check_hyphens(self.site, *members)
            start = self.value(root)
            return reads.through(start, keys), reads.passes_row(start, keys)
        evaluate = reads.read(self.site, self.parameters, root, members)
        name, parameter = root.name, self.parameters.get(root.name)
        if parameter is None:
            return evaluate, reads.passes_row(lambda scope: scope.names.get(name), keys)
        passes_row = reads.passes_row(lambda scope: scope.parameters[parameter], keys)
        return evaluate, lambda scope: parameter.stored(scope) or passes_row(scope)

    def _infix(self, expr: nodes.Infix) -> Evaluator:
        symbol = expr.operators[0]
        if symbol in ("&&", "||"):
            return _connective([self.condition(part) for part in expr.operands], symbol == "||")
        if symbol in ("in", "startsWith"):
            left, (right, stored) = self.value(expr.operands[0]), self.traced(expr.operands[1])
            return calls.forgiving(operators.BINARY[symbol], left, right, [stored])
        operands = [self.value(part) for part in expr.operands]
        if symbol == "??":
            return _coalescing(operands)
        first, *rest = operands
        steps = list(zip([operators.BINARY[op] for op in expr.operators], rest, strict=True))
        if len(steps) > 1:
            return _fold(first, steps)
        [(apply, second)] = steps
        return lambda scope: apply(first(scope), second(scope))


def _connective(conditions: list[Condition], decisive: bool) -> Condition:
    def evaluate(scope: Scope) -> bool:
        for condition in conditions:
            if condition(scope) is decisive:
                return decisive
        return not decisive

    return evaluate


def _coalescing(operands: list[Evaluator]) -> Evaluator:
    def evaluate(scope: Scope) -> Value:
        for operand in operands:
            if not is_blank(value := operand(scope)):
                break
        return None if value is MISSING else value

    return evaluate


def _fold(first: Evaluator, steps: list[tuple[operators.Binary, Evaluator]]) -> Evaluator:
    def evaluate(scope: Scope) -> Value:
        value = first(scope)
        for apply, operand in steps:
            value = apply(value, operand(scope))
        return value

    return evaluate
