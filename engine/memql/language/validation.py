"""Compiles field declarations to validators. Every write runs two of them, so they stay lean."""

import json
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Final, Literal, TypeAlias

import re2

from memql.errors import Invalid
from memql.language.concepts import Field, Schema, Type
from memql.language.instants import parse_instant
from memql.language.values import NUMBER_TYPES, Payload, Value, exact, is_number, text, type_name

MAX_VALUE_DEPTH: Final = 256
MAX_DIGITS: Final = 1000
"""On either side of the decimal point."""

_LARGEST: Final = 10**MAX_DIGITS

Check: TypeAlias = Callable[[Value], None]
Subject: TypeAlias = Literal["field", "argument"]


class _Problem(Exception):
    """Gathers its path while it unwinds, so that a valid value never pays for one."""

    def __init__(self, complaint: str, *path: str | int, got: tuple[Value, ...] = ()) -> None:
        self.complaint = complaint
        self.path = list(path)
        self.got = got
        self.secret = False

    def error(self, subject: str, owner: str = "") -> Invalid:
        path = ".".join(json.dumps(str(key)[:100])[1:-1] for key in self.path[:20])
        message = f"{owner}{subject} {path} {self.complaint}"
        for value in self.got:
            message += f", got {'<redacted>' if self.secret else _shown(value)}"
        return Invalid(f"{subject}_invalid", message, field=path)


def _shown(value: Value) -> str:
    if isinstance(value, str):
        return json.dumps(value if len(value) <= 60 else value[:60] + "...")
    if value is None:
        return "null"
    small = isinstance(value, bool) or (is_number(value) and _fits(value))
    return text(value)[:60] if small else type_name(value)


def storable(value: Value, path: str) -> None:
    """Raises `Invalid`, naming the field under `path`, unless PostgreSQL can hold it as jsonb."""
    try:
        _anything(value)
    except _Problem as problem:
        problem.path[:0] = path.split(".") if path else []
        raise problem.error("field") from None


def schema(owner: str, fields: Mapping[str, Field], subject: Subject) -> Schema:
    """`owner` opens each message. Null is as good as omitting an argument, but not a field."""
    check = _block(fields, is_open=False, subject=subject)

    def validate(payload: Payload) -> None:
        try:
            check(payload)
        except _Problem as problem:
            raise problem.error(subject, f"{owner}: ") from None

    return Schema(fields, validate)


def compile_pattern(pattern: str) -> Callable[[str], object]:
    """The unanchored search for an RE2 pattern. Raises ValueError with RE2's complaint."""
    options = re2.Options()
    options.log_errors = False
    try:
        search: Callable[[str], object] = re2.compile(pattern, options).search
    except re2.error as error:
        raise ValueError(error.args[0].decode(errors="replace")) from None
    return search


def _string(value: Value) -> None:
    if not isinstance(value, str):
        raise _Problem("must be a string", got=(value,))
    if "\0" in value:
        raise _Problem("holds a NUL character, which cannot be stored; remove it")
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            raise _Problem("holds a lone surrogate, which is not text; remove it") from None


def _fits(number: int | float | Decimal) -> bool:
    if isinstance(number, Decimal):
        exponent = number.as_tuple().exponent
        return (
            isinstance(exponent, int) and -MAX_DIGITS <= exponent <= number.adjusted() < MAX_DIGITS
        )
    return math.isfinite(number) if isinstance(number, float) else -_LARGEST < number < _LARGEST


def _number(value: Value) -> None:
    if type(value) not in NUMBER_TYPES:
        raise _Problem("must be a number", got=(value,))
    if not _fits(value):
        raise _Problem(f"must be a finite number of at most {MAX_DIGITS} digits")


def _whole(value: Value) -> None:
    if type(value) is int and -_LARGEST < value < _LARGEST:
        return
    _number(value)
    if value != int(value):
        raise _Problem("must be a whole number", got=(value,))


def _bool(value: Value) -> None:
    if type(value) is not bool:
        raise _Problem("must be true or false", got=(value,))


def _datetime(value: Value) -> None:
    if parse_instant(value) is None:
        raise _Problem('must be an RFC 3339 time such as "2026-01-02T03:04:05Z"', got=(value,))


def _anything(value: Value, depth: int = 0) -> None:
    if isinstance(value, str):
        _string(value)
    elif isinstance(value, dict | list):
        if depth >= MAX_VALUE_DEPTH:
            raise _Problem(f"nests more than {MAX_VALUE_DEPTH} levels deep")
        keyed = isinstance(value, dict)
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            try:
                if keyed:
                    _string(key)
                _anything(item, depth + 1)
            except _Problem as problem:
                problem.path.insert(0, key)
                raise
    elif type(value) in NUMBER_TYPES:
        _number(value)
    elif value is not None and type(value) is not bool:
        raise _Problem(f"must be a JSON value, not {type_name(value)}")


_SCALARS: Final[Mapping[str, Check]] = {
    "string": _string,
    "bool": _bool,
    "int": _whole,
    "float": _number,
    "datetime": _datetime,
    "enum": _string,
    "any": _anything,
}


def _compile(declared: Type, subject: Subject) -> Check:
    if declared.name in _SCALARS:
        base = _SCALARS[declared.name]
    elif declared.fields is not None:
        base = _block(declared.fields, declared.open, subject)
    else:
        element = _compile(declared.element, subject) if declared.element else _anything
        base = _each(element, keyed=declared.name != "list")
    rules = _constraints(declared)
    if not rules:
        return base

    def constrained(value: Value) -> None:
        base(value)
        for holds, complaint in rules:
            if not holds(value):
                raise _Problem(complaint, got=(value,))

    return constrained


def _constraints(declared: Type) -> list[tuple[Callable[[Value], object], str]]:
    """Each passes a value of another type, which is what an `any` field needs."""
    rules: list[tuple[Callable[[Value], object], str]] = []
    if choices := declared.choices:
        rules.append((lambda v: text(v) in choices, f"must be one of {text(list(choices))}"))
    if (low := declared.minimum) is not None:
        rules.append((lambda v: not is_number(v) or exact(v) >= low, f"must be at least {low}"))
    if (high := declared.maximum) is not None:
        rules.append((lambda v: not is_number(v) or exact(v) <= high, f"must be at most {high}"))
    if (shortest := declared.min_length) is not None:
        complaint = f"must have at least {shortest} characters"
        rules.append((lambda v: not isinstance(v, str) or len(v) >= shortest, complaint))
    if (longest := declared.max_length) is not None:
        complaint = f"must have at most {longest} characters"
        rules.append((lambda v: not isinstance(v, str) or len(v) <= longest, complaint))
    if declared.pattern is not None:
        search = compile_pattern(declared.pattern)
        complaint = f"must match {declared.pattern}"
        rules.append((lambda v: not isinstance(v, str) or search(v), complaint))
    return rules


def _each(element: Check, keyed: bool) -> Check:
    container, complaint = (dict, "must be an object") if keyed else (list, "must be a list")

    def each(value: Value) -> None:
        if not isinstance(value, container):
            raise _Problem(complaint, got=(value,))
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            try:
                if keyed:
                    _string(key)
                element(item)
            except _Problem as problem:
                problem.path.insert(0, key)
                raise

    return each


def _field(field: Field, subject: Subject) -> Check:
    check = _compile(field.type, subject)
    if field.type.name == "datetime" and not field.required:
        # No instant can stand for "none", so this is how a time is cleared.
        return lambda value: None if value is None or value == "" else check(value)
    return check


def _block(fields: Mapping[str, Field], is_open: bool, subject: Subject) -> Check:
    checks = {name: _field(field, subject) for name, field in fields.items()}
    required = [name for name, field in fields.items() if field.required]
    variants = [_variant(field, subject) for field in fields.values() if _varying(field.type)]
    takes_null = subject == "argument"
    declared = f"the {subject}s are {', '.join(fields)}" if fields else f"there are no {subject}s"

    def undeclared(key: str, item: Value) -> None:
        if not is_open:
            raise _Problem(f"is not declared; {declared}")
        _string(key)
        _anything(item)

    def block(value: Value) -> None:
        if not isinstance(value, dict):
            raise _Problem("must be an object", got=(value,))
        try:
            for key, item in value.items():
                check = checks.get(key)
                if check is None:
                    undeclared(key, item)
                elif item is not None or not takes_null:
                    check(item)
            for key, check in variants:  # noqa: B007 (the handler below reads it)
                check(value)
        except _Problem as problem:
            problem.path.insert(0, key)
            if field := fields.get(key):
                problem.secret |= field.secret or field.pii or field.internal
            raise
        for name in required:
            if value.get(name) is None and (takes_null or name not in value):
                raise _Problem("is required", name)

    return block


def _varying(declared: Type) -> Type | None:
    holder = declared.element or declared
    return holder if holder.discriminator else None


def _variant(field: Field, subject: Subject) -> tuple[str, Check]:
    """Checks the field, given the object that holds it, against the block its sibling selects.

    Where there is no such sibling, a list element carries its own discriminator.
    """
    varying = field.type.element or field.type
    key = varying.discriminator or ""
    blocks = {name: _compile(block, subject) for name, block in varying.variants.items()}

    def check(holder: Value) -> None:
        def against_block(value: Payload) -> None:
            chosen = text(holder.get(key, value.get(key)))
            if chosen not in blocks:
                raise _Problem(f"needs {key} to be one of {text(list(blocks))}")
            declares_key = key in (varying.variants[chosen].fields or ())
            blocks[chosen]({k: v for k, v in value.items() if k != key or declares_key})

        if field.name in holder:
            if field.type.element:
                _each(against_block, keyed=field.type.name == "map")(holder[field.name])
            else:
                against_block(holder[field.name])

    return field.name, check
