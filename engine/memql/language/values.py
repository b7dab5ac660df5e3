"""The values of the language: their emptiness, equality, text and JSON form.

A value is None, bool, str, a number, a list, a dict, a `Row` or `MISSING`. Numbers from JSON are
`int` and `Decimal`, so they keep every digit, and they divide as floats. Only `Integer` divides
towards zero.
"""

import enum
import json
from collections.abc import Container, Hashable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, Final, TypeAlias

import msgspec

from memql.errors import Invalid

# A recursive union would need a cast at every use; validators are what narrow a value.
Value: TypeAlias = Any
Payload: TypeAlias = dict[str, Value]


class Missing(enum.Enum):
    """No such key, an omitted argument, or a name whose statement did not run."""

    MISSING = None


MISSING: Final = Missing.MISSING


class Integer(int):
    """A whole number made by the language itself: a literal, a count, or arithmetic on those."""

    __slots__ = ()


NUMBER_TYPES: Final = frozenset({Integer, int, Decimal, float})


@dataclass(slots=True)
class Row:
    """One version of a stored row. `id` is canonical: the concept's id, a colon, the short id."""

    id: str
    concept: str
    type: str
    version: int
    created_at: str
    created_by: str
    provenance: Payload
    payload: Payload

    @property
    def short_id(self) -> str:
        return self.id[len(self.concept) + 1 :]

    def as_map(self) -> Payload:
        """The row as it leaves a body: as an argument, a payload or a returned value."""
        return {
            "id": self.id,
            "concept": self.concept,
            "type": self.type,
            "createdAt": self.created_at,
            "createdBy": self.created_by,
            "payload": self.payload,
        }


class Disclosed(Payload):
    """A row's payload without its `@internal` fields, which a body can still read by name."""

    def __init__(self, whole: Payload, hidden: Container[str]) -> None:
        super().__init__((name, value) for name, value in whole.items() if name not in hidden)
        self.whole = whole


def as_row(value: Value) -> Value:
    """A map with a string `id` and a map `payload` as a row again. Anything else is unchanged."""
    if not isinstance(value, dict):
        return value
    row_id, payload = value.get("id"), value.get("payload")
    if not isinstance(row_id, str) or not isinstance(payload, dict):
        return value
    concept, kind, created_at, created_by = (
        value.get(key, "") for key in ("concept", "type", "createdAt", "createdBy")
    )
    return Row(row_id, concept, kind, 0, created_at, created_by, {}, payload)


def as_rows(result: Value) -> Value:
    """A call's result as a body reads it: `as_row` of it or, in a list, of each element."""
    return [as_row(item) for item in result] if isinstance(result, list) else as_row(result)


def as_plain(value: Value) -> Value:
    """The value as it leaves a body, which is as its JSON would give it back."""
    if isinstance(value, dict):
        return {key: as_plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_plain(item) for item in value]
    if isinstance(value, Row):
        return value.as_map()
    if type(value) is Integer:
        return int(value)
    return None if value is MISSING else value


def is_number(value: Value) -> bool:
    return type(value) in NUMBER_TYPES


def is_absent(value: Value) -> bool:
    return value is None or value is MISSING


def is_unset(value: Value) -> bool:
    return value is None or value is MISSING or value == ""


def is_blank(value: Value) -> bool:
    return not value.strip() if isinstance(value, str) else value is None or value is MISSING


def is_empty(value: Value) -> bool:
    """What `@noUnset` holds back: blank, `[]` or `{}`. Zero and false are not empty."""
    return not value if isinstance(value, list | dict) else is_blank(value)


def without_nulls(fields: Mapping[str, Value]) -> Payload:
    return {name: value for name, value in fields.items() if value is not None}


def exact(number: int | float | Decimal) -> int | Decimal:
    """A float that Python code handed in, as the decimal that its JSON would give."""
    return Decimal(repr(number)) if isinstance(number, float) else number


def identity(value: Value) -> Hashable:
    """Equal for two values exactly when they have the same type and content, at any depth."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return (bool, value)
    if isinstance(value, list):
        return (list, *[identity(item) for item in value])
    if isinstance(value, dict):
        return frozenset([(key, identity(item)) for key, item in value.items()])
    if isinstance(value, Row):
        return identity(value.as_map())
    return None if is_absent(value) else exact(value)


def equal(left: Value, right: Value) -> bool:
    """The language's `==`."""
    if type(left) is str and type(right) is str:
        return left == right
    if is_unset(left) or is_unset(right):
        return is_unset(left) and is_unset(right)
    return identity(left) == identity(right)


def text(value: Value) -> str:
    """What `+`, `hash` and the string functions see of a value."""
    if isinstance(value, str):
        return value
    return "" if is_absent(value) else _json_text(value)


def _json_text(value: Value) -> str:
    if is_number(value):
        digits = format(Decimal(exact(value)), "f") if value else "0"
        return digits.rstrip("0").removesuffix(".") if "." in digits else digits
    if isinstance(value, list):
        return "[" + ",".join([_json_text(item) for item in value]) + "]"
    if isinstance(value, dict):
        entries = [f"{_json_text(key)}:{_json_text(value[key])}" for key in sorted(value)]
        return "{" + ",".join(entries) + "}"
    if isinstance(value, Row):
        return _json_text(value.as_map())
    return json.dumps(as_plain(value), ensure_ascii=False)


def type_name(value: Value) -> str:
    """How a message speaks of the value's type."""
    if is_number(value):
        return "a number"
    return "nil" if is_absent(value) else _TYPE_NAMES.get(type(value), type(value).__name__)


_TYPE_NAMES: Final = {
    str: "a string",
    bool: "a bool",
    list: "a list",
    dict: "a map",
    Disclosed: "a map",
    Row: "a row",
}


def format_instant(instant: datetime) -> str:
    """RFC 3339 in UTC, with trailing zeros of the fraction dropped."""
    text = instant.astimezone(UTC).isoformat(timespec="microseconds")
    return text[:-6].rstrip("0").removesuffix(".") + "Z"


def current_instant() -> str:
    return format_instant(datetime.now(UTC))


_outside = json.JSONDecoder(parse_float=Decimal, parse_constant=Decimal)


def parse_json(text: str | bytes) -> Value:
    """Reads JSON from outside. NaN and lone surrogates pass, so validation can name their field."""
    try:
        return _outside.decode(text if isinstance(text, str) else text.decode("utf-8-sig"))
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise Invalid("json_invalid", f"not valid JSON: {error}") from None


decode_json: Final = msgspec.json.Decoder(float_hook=Decimal).decode
"""Reads JSON that we or PostgreSQL wrote."""

encode_json: Final = msgspec.json.Encoder(enc_hook=int, decimal_format="number").encode
"""Writes a value that holds no `Row`. A `msgspec.Raw` inside it passes through as it is."""

encode_sorted: Final = msgspec.json.Encoder(
    enc_hook=int, decimal_format="number", order="sorted"
).encode
"""The same with sorted keys, for digests."""
