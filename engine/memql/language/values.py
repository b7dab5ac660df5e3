"""The values of the language, and their JSON form.

A value is None, bool, str, a number, a list, a dict, a `Row` or `MISSING`. Numbers from JSON are
`int` and `Decimal`, so they keep every digit, and they divide as floats. Only `Integer` divides
towards zero.
"""

import enum
import json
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


def format_instant(instant: datetime) -> str:
    """RFC 3339 in UTC, with trailing zeros of the fraction dropped."""
    text = instant.astimezone(UTC).isoformat(timespec="microseconds")
    return text[:-6].rstrip("0").removesuffix(".") + "Z"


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
