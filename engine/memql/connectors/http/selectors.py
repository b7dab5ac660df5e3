"""JMESPath over values whose numbers keep every digit."""

import contextlib
from collections.abc import Callable
from decimal import Decimal
from typing import Any, TypeAlias

import jmespath
from jmespath import functions, visitor
from jmespath.exceptions import JMESPathError

from memql.errors import Invalid
from memql.language.values import Value, exact, is_number, parse_json, text
from memql.sync.contract import Permanent

Select: TypeAlias = Callable[[Value], Value]

# jmespath checks arguments by the name of their type, against these two tables.
functions.TYPES_MAP["Decimal"] = "number"
functions.REVERSE_TYPES_MAP["number"] += ("Decimal",)


class _ExactFunctions(functions.Functions):
    @functions.signature({"types": []})
    def _func_to_number(self, value: Value) -> Value:
        if isinstance(value, str):
            with contextlib.suppress(Invalid):
                value = int(value) if value.isdecimal() and len(value) < 999 else parse_json(value)
        return value if is_number(value) else None

    @functions.signature({"types": []})
    def _func_to_string(self, value: Value) -> Value:
        """Null stays null, so that it still clears its field."""
        if isinstance(value, Decimal):
            return str(value) if abs(value.adjusted()) > 100 else format(value, "f")
        return None if value is None else text(value)

    @functions.signature({"types": []})
    def _func_type(self, value: Value) -> Value:
        return functions.TYPES_MAP[type(value).__name__]


class _Interpreter(visitor.TreeInterpreter):
    def visit_literal(self, node: Any, value: Value) -> Value:
        return exact(node["value"])


_interpreter = _Interpreter(visitor.Options(custom_functions=_ExactFunctions()))


def selector(expression: str) -> Select:
    tree: Any = jmespath.compile(expression).parsed
    if tree["type"] == "field":
        key = tree["value"]
        return lambda value: value.get(key) if isinstance(value, dict) else None

    def select(value: Value) -> Value:
        try:
            return _interpreter.visit(tree, value)
        except (JMESPathError, TypeError, ValueError, ArithmeticError, RecursionError):
            # jmespath's own message would quote the value.
            raise Permanent(
                f"the selector {expression} met a value of a type that it cannot take; "
                "give it a default with || or not_null()"
            ) from None

    return select
