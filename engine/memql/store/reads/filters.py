"""Lowers a plan to SQL that selects exactly the rows that the interpreter would."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Final, assert_never

from memql.language import plans
from memql.language.concepts import Concept
from memql.language.expressions.catalog import as_list
from memql.language.expressions.operators import BINARY
from memql.language.plans import Constant, Operand, Path
from memql.language.values import Value, is_blank, is_number, is_unset
from memql.store.reads.clauses import Call, Clause, Condition, either, every, fixed, negated
from memql.store.reads.constants import completion, given, id_target
from memql.store.reads.operands import as_jsonb, as_text, element_name, prefix

MIRRORED: Final = {"==": "==", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
"""The operator that means the same with its operands exchanged."""

_SEARCHES: Final = ("startsWith", "includes")
_AMBIGUOUS: Final = re.compile(r"|true|false|[-0-9.]+|[\[{].*", re.DOTALL)
"""Text that a stored value other than that string may be equal to, or be written as."""


@dataclass(frozen=True, slots=True)
class Lowering:
    concept: Concept
    traverse: Callable[[plans.Traversal], Clause]
    lists: Mapping[int, Constant | Path] = field(default_factory=dict)
    """What each enclosing `any` or `all` runs over."""

    def clause(self, predicate: plans.Predicate) -> Clause:
        match predicate:
            case Constant(evaluate):
                return lambda call: bool(evaluate(call.scope))
            case plans.Compare(operator, Constant() as left, right) if operator in MIRRORED:
                return self._compare(MIRRORED[operator], right, left)
            case plans.Compare(operator, left, right):
                return self._compare(operator, left, right)
            case plans.IsTrue(operand):
                return fixed(f"{as_jsonb(self.concept, operand)} = 'true'")
            case plans.Not(operand):
                return negated(self.clause(operand))
            case plans.And(operands):
                return every([self.clause(operand) for operand in operands])
            case plans.Or(operands):
                return either([self.clause(operand) for operand in operands])
            case plans.Quantified():
                return self._quantified(predicate)
            case plans.Traversal():
                return self.traverse(predicate)
        assert_never(predicate)

    def _compare(self, operator: str, left: Operand, right: Operand) -> Clause:
        if isinstance(left, Constant):
            value, stored = self._given(operator, left, right), self._stored(operator, right, left)
            return lambda call: _value_first(operator, value(call), stored, call)
        stored = self._stored(operator, left, right)
        if isinstance(right, Constant):
            value = self._given(operator, right, left)
            if operator == "==" and isinstance(left, Path) and left.element is None:
                text = as_text(self.concept, left)
                return lambda call: _field_equals(stored, text, value(call), call)
            return lambda call: _value_second(operator, stored, value(call), call)
        return fixed(_between_jsonb(operator, stored, self._stored(operator, right, left)))

    def _given(self, operator: str, constant: Constant, other: Operand) -> Callable[[Call], Value]:
        if operator in _SEARCHES:
            return given(constant)
        return given(constant, completion(self.concept, other, self._target(other)))

    def _stored(self, operator: str, operand: Operand, other: Operand) -> str:
        assert not isinstance(operand, Constant), "the checker folds a comparison of constants"
        sql, target = as_jsonb(self.concept, operand), self._target(other)
        if target and operator not in _SEARCHES and isinstance(self._list_of(operand), Constant):
            return f"memql.with_prefix({sql}, {prefix(target)})"
        return sql

    def _list_of(self, operand: Operand) -> Constant | Path | None:
        if isinstance(operand, Path) and operand.element is not None:
            return self.lists[operand.element]
        return None

    def _target(self, operand: Operand) -> str | None:
        return id_target(self.concept, self._list_of(operand) or operand)

    def _quantified(self, node: plans.Quantified) -> Clause:
        test = replace(self, lists={**self.lists, node.element: node.over}).clause(node.test)
        is_all, name = node.quantifier == "all", element_name(node.element)

        def some(items: Clause) -> Clause:
            wanted = negated(test) if is_all else test

            def lower(call: Call) -> Condition:
                bound = len(call.parameters)
                if (source := items(call)) and (condition := wanted(call)):
                    elements = f"jsonb_array_elements({source}) AS {name}"
                    return f"EXISTS (SELECT FROM {elements} WHERE {condition})"
                del call.parameters[bound:]
                return False

            return negated(lower) if is_all else lower

        if isinstance(node.over, Constant):
            value = given(node.over)
            return some(lambda call: _list(as_list(value(call), node.quantifier), call))
        stored = as_jsonb(self.concept, node.over)
        found = some(fixed(f"memql.list({stored})"))
        is_list = fixed(f"coalesce(jsonb_typeof({stored}), 'null') IN ('array', 'null')")
        return every([is_list, found]) if is_all else found


def _between_jsonb(operator: str, left: str, right: str) -> str:
    match operator:
        case "==":
            return f"memql.comparable({left}) = memql.comparable({right})"
        case "in":
            items = f"jsonb_array_elements(memql.list({right})) AS item"
            return f"memql.comparable({left}) IN (SELECT memql.comparable(item) FROM {items})"
        case "startsWith":
            return f"memql.starts_with_any(memql.string({left}), {right})"
        case "includes":
            return f"strpos(memql.string({left}), memql.unless_blank(memql.string({right}))) > 0"
    numbers = f"memql.number({left}) {operator} memql.number({right})"
    return f'({numbers} OR memql.string({left}) COLLATE "C" {operator} memql.string({right}))'


def _field_equals(stored: str, text: str, value: Value, call: Call) -> Condition:
    """Comparing text spares PostgreSQL building a jsonb for each row."""
    if isinstance(value, str) and not _AMBIGUOUS.fullmatch(value):
        return f"{text} = {call.bind(value, 'text')}"
    return _value_second("==", stored, value, call)


def _value_second(operator: str, stored: str, value: Value, call: Call) -> Condition:
    """Knowing the value's type leaves PostgreSQL less to do for each row."""
    match operator:
        case "==" if is_unset(value):
            return f"memql.comparable({stored}) = 'null'"
        case "==":
            return f"{stored} = {call.bind(value, 'jsonb')}"
        case "in":
            BINARY[operator](None, value)  # raises what the interpreter would
            items = _list(value or [], call)
            return items and _between_jsonb(operator, stored, str(items))
        case "startsWith":
            BINARY[operator]("", value)
            starts = [p for p in (value if isinstance(value, list) else [value]) if not is_blank(p)]
            return f"memql.string({stored}) ^@ ANY ({call.bind(starts, 'text[]')})"
        case "includes":
            is_text = isinstance(value, str) and not is_blank(value)
            return is_text and f"strpos(memql.string({stored}), {call.bind(value, 'text')}) > 0"
    if isinstance(value, str):
        return f'memql.string({stored}) COLLATE "C" {operator} {call.bind(value, "text")}'
    return (
        is_number(value)
        and f"memql.number({stored}) {operator} {call.bind(value, 'jsonb')}::numeric"
    )


def _value_first(operator: str, value: Value, stored: str, call: Call) -> Condition:
    if operator == "in" and not is_unset(value) and not isinstance(value, list | dict):
        return f"{stored} @> {call.bind([value], 'jsonb')}"
    return _between_jsonb(operator, call.bind(value, "jsonb"), stored)


def _list(items: list[Value], call: Call) -> Condition:
    return bool(items) and call.bind(items, "jsonb")
