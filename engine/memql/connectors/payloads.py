"""Makes ids and payloads of what another system gives. What does not fit is left to validation."""

import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Final, TypeAlias
from urllib.parse import unquote

from memql.errors import Invalid
from memql.language.concepts import Field, Type
from memql.language.instants import parse_instant
from memql.language.values import Value, exact, format_instant, is_number, parse_json, text
from memql.sync.contract import Delivery, Permanent

Fit: TypeAlias = Callable[[Value], Value]

_EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
_EPOCH_TEXT: Final = re.compile(r"[1-9][0-9]{8,18}(\.[0-9]{1,9})?")
_FIRST_MILLISECOND: Final = 10**11
"""As seconds, this is past the year 5000. As milliseconds, it is in 1973."""


def as_id(value: Value) -> str | None:
    """A composite's parts are joined by colons, and escaped so that no two composites meet."""
    if isinstance(value, str):
        return value or None
    if isinstance(value, list):
        parts = [part for part in map(as_id, value) if part]
        escaped = [part.replace("%", "%25").replace(":", "%3A") for part in parts]
        return ":".join(escaped) if parts and len(parts) == len(value) else None
    return text(value) if is_number(value) else None


def id_parts(composite: str) -> list[str]:
    return [unquote(part) for part in composite.split(":")]


def webhook_body(delivery: Delivery) -> Value:
    try:
        return parse_json(delivery.body)
    except Invalid as error:
        raise Permanent(f"the webhook's body is {error.message}; have it sent as JSON") from None


def fitter(fields: Mapping[str, Field], keep_others: bool = False) -> Fit:
    """Drops nulls and undeclared keys, and writes times as RFC 3339, at every declared depth."""
    fits = {name: _fit(field.type) for name, field in fields.items()}

    def fit(value: Value) -> Value:
        if not isinstance(value, dict):
            return value
        return {
            key: inner(item) if (inner := fits.get(key)) else item
            for key, item in value.items()
            if item is not None and (keep_others or key in fits)
        }

    return fit


def _fit(declared: Type) -> Fit | None:
    if declared.name == "datetime":
        return _instant
    if declared.fields is not None:
        return fitter(declared.fields, declared.open or bool(declared.variants))
    element = declared.element and _fit(declared.element)
    if not element:
        return None

    def each(value: Value) -> Value:
        if isinstance(value, dict):
            return {key: element(item) for key, item in value.items() if item is not None}
        return [element(item) for item in value] if isinstance(value, list) else value

    return each


def _instant(value: Value) -> Value:
    if parse_instant(value):
        return value
    try:
        if isinstance(value, str) and not _EPOCH_TEXT.fullmatch(value):
            written = datetime.fromisoformat(value)
            return format_instant(written) if written.tzinfo else value
        count = parse_json(value) if isinstance(value, str) else value
        if not is_number(count):
            return value
        micros = exact(count) * (10**6 if abs(count) < _FIRST_MILLISECOND else 10**3)
        return format_instant(_EPOCH + timedelta(microseconds=round(float(micros))))
    except (ValueError, ArithmeticError):
        return value
