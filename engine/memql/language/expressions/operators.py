"""What the operators do to values."""

import decimal
import math
import operator
import sys
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Final, TypeAlias

from memql.errors import Invalid
from memql.language.values import (
    MISSING,
    Disclosed,
    Integer,
    Row,
    Value,
    equal,
    exact,
    is_absent,
    is_blank,
    is_number,
    text,
    type_name,
)

Binary: TypeAlias = Callable[[Value, Value], Value]

MAX_LENGTH: Final = 16_000_000
"""Of a string or a list that `+` makes."""

_LARGEST: Final = int(sys.float_info.max)
_DECIMALS: Final = decimal.Context(prec=400, Emin=-400)
_COLUMNS: Final = {
    "id": "id",
    "concept": "concept",
    "type": "type",
    "createdAt": "created_at",
    "createdBy": "created_by",
    "provenance": "provenance",
    "payload": "payload",
}


def member(value: Value, name: str) -> Value:
    if isinstance(value, dict):
        return (value.whole if type(value) is Disclosed else value).get(name, MISSING)
    if isinstance(value, Row):
        column = _COLUMNS.get(name)
        return getattr(value, column) if column else value.payload.get(name, MISSING)
    if isinstance(value, list) and name.isdecimal() and int(name) < len(value):
        return value[int(name)]
    return MISSING


def over_budget(what: str) -> Invalid:
    return Invalid("expression_budget_exceeded", f"the expression {what}: give it less to do")


def as_float(number: Value) -> int | Decimal:
    """The number as one that divides as a float, if a float's range holds it."""
    number = exact(number)
    if (
        isinstance(number, Decimal) and not number.is_finite()
    ) or not -_LARGEST <= number <= _LARGEST:
        raise Invalid("arithmetic_overflow", "the number is outside the range of a float")
    result: int | Decimal = int(number) if number == int(number) else number
    return result


def _integer(number: int) -> Integer:
    if not -(2**63) <= number < 2**63:
        raise Invalid("arithmetic_overflow", "the result is outside the range of a 64-bit integer")
    return Integer(number)


def _numbers(symbol: str, *operands: Value) -> list[int | Decimal]:
    if not all(map(is_number, operands)):
        given = " and ".join(map(type_name, operands))
        raise Invalid("operand_type", f"`{symbol}` cannot be applied to {given}")
    if symbol in "/%" and not operands[1]:
        raise Invalid("division_by_zero", f"the right side of `{symbol}` is zero")
    return [as_float(operand) for operand in operands]


def _arithmetic(symbol: str, whole: Binary, decimals: Binary) -> Binary:
    def apply(left: Value, right: Value) -> Value:
        if type(left) is Integer and type(right) is Integer:
            return _integer(whole(left, right))
        return as_float(decimals(*_numbers(symbol, left, right)))

    return apply


_add_numbers: Final = _arithmetic("+", operator.add, _DECIMALS.add)


def add(left: Value, right: Value) -> Value:
    if isinstance(left, str) or isinstance(right, str):
        left, right = text(left), text(right)
    elif not (isinstance(left, list) and isinstance(right, list)):
        return _add_numbers(left, right)
    if len(left) + len(right) > MAX_LENGTH:
        raise over_budget(f"makes a value longer than {MAX_LENGTH:,}")
    return left + right


def divide(left: Value, right: Value) -> Value:
    dividend, divisor = _numbers("/", left, right)
    if type(left) is Integer and type(right) is Integer:
        quotient = abs(left) // abs(right)
        return _integer(quotient if (left < 0) == (right < 0) else -quotient)
    if isinstance(dividend, int) and isinstance(divisor, int) and dividend % divisor == 0:
        return dividend // divisor
    return as_float(float(dividend) / float(divisor) if float(divisor) else math.inf)


def _remainder(left: Value, right: Value) -> Integer:
    dividend, divisor = _numbers("%", left, right)
    if not (isinstance(dividend, int) and isinstance(divisor, int)):
        raise Invalid("operand_type", "`%` takes whole numbers")
    remainder = abs(dividend) % abs(divisor)
    return _integer(-remainder if dividend < 0 else remainder)


def negate(value: Value) -> Value:
    [number] = _numbers("-", value)
    return _integer(-value) if type(value) is Integer else as_float(_DECIMALS.minus(number))


def _ordering(compare: Callable[[Value, Value], bool]) -> Binary:
    def apply(left: Value, right: Value) -> bool:
        if isinstance(left, str):
            return isinstance(right, str) and compare(left, right)
        return is_number(left) and is_number(right) and compare(exact(left), exact(right))

    return apply


def _is_in(value: Value, items: Value) -> bool:
    if not isinstance(items, list):
        if is_absent(items):
            return False
        raise Invalid("in_requires_list", f"`in` needs a list on its right, not {type_name(items)}")
    if isinstance(value, str) and value:
        return value in items
    return any(equal(value, item) for item in items)


def _starts_with(value: Value, prefix: Value) -> bool:
    if not isinstance(value, str):
        return False
    prefixes = [p for p in (prefix if isinstance(prefix, list) else [prefix]) if not is_blank(p)]
    if not all(isinstance(p, str) for p in prefixes):
        raise Invalid("operand_type", "`startsWith` takes a string or a list of strings")
    return value.startswith(tuple(prefixes))


BINARY: Final[Mapping[str, Binary]] = {
    "+": add,
    "-": _arithmetic("-", operator.sub, _DECIMALS.subtract),
    "*": _arithmetic("*", operator.mul, _DECIMALS.multiply),
    "/": divide,
    "%": _remainder,
    "==": equal,
    "!=": lambda left, right: not equal(left, right),
    "<": _ordering(operator.lt),
    "<=": _ordering(operator.le),
    ">": _ordering(operator.gt),
    ">=": _ordering(operator.ge),
    "in": _is_in,
    "startsWith": _starts_with,
}
COMPARISONS: Final = frozenset({"==", "!=", "<", "<=", ">", ">=", "in", "startsWith"})
