"""The functions and methods of the language, and the roots that the engine supplies."""

import functools
import hashlib
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Final, NoReturn, TypeAlias

from memql.errors import Invalid
from memql.language import ids, instants
from memql.language.concepts import TypeName
from memql.language.expressions import operators
from memql.language.scope import BUDGET, Scope
from memql.language.validation import MAX_VALUE_DEPTH
from memql.language.values import (
    MISSING,
    Integer,
    Payload,
    Row,
    Value,
    current_instant,
    exact,
    identity,
    is_absent,
    is_blank,
    is_number,
    text,
    type_name,
)

Each: TypeAlias = Callable[[Value], Value]

NOBODY: Final = "(nobody)"
"""The ids of an absent caller. Were they unset, they would equal every unset owner."""


def now(scope: Scope) -> str:
    if scope.now is None:
        scope.now = current_instant()
    return scope.now


ENVELOPE: Final[Mapping[str, Callable[[Scope], Value]]] = {
    "userId": lambda s: s.actor.user_id if s.actor else NOBODY,
    "role": lambda s: s.actor.role if s.actor else "",
    "identityId": lambda s: s.actor.identity_id if s.actor else NOBODY,
    "isClusterOwner": lambda s: bool(s.actor and s.actor.is_cluster_owner),
    "isOwner": lambda s: bool(s.actor and s.actor.is_cluster_owner),
    "primaryEmail": lambda s: s.actor.email if s.actor else NOBODY,
    "now": now,
}


def envelope(scope: Scope) -> Payload:
    return {key: read(scope) for key, read in ENVELOPE.items() if key != "isOwner"}


@dataclass(frozen=True, slots=True)
class Entry:
    """`takes` has a letter for each argument: `v` a value, `p` a predicate, `f` a lambda of one
    parameter and `r` one of two. A final `?` makes the last optional."""

    takes: str
    gives: TypeName | None
    run: Callable[..., Value]


def _invalid(message: str) -> Invalid:
    return Invalid("invalid_argument", message)


def _instant(value: Value) -> int:
    nanoseconds = instants.nanoseconds(value)
    if nanoseconds is None:
        raise _invalid('expected an RFC 3339 time or a date, such as "2026-01-02"')
    return nanoseconds


def _add_duration(_: Scope, start: Value, duration: Value) -> str:
    end = instants.add_duration(_instant(start), duration)
    if end is None:
        raise _invalid('expected an ISO 8601 duration such as "P1DT2H", ending by the year 9999')
    return end


def _days_between(_: Scope, start: Value, end: Value) -> Integer:
    span = _instant(end) - _instant(start)
    days = abs(span) // instants.NANOS_PER_DAY
    return Integer(-days if span < 0 else days)


def _canonical_id(_: Scope, value: Value, concept: Value, verbatim: bool = False) -> str:
    if not (isinstance(concept, str) and ids.CONCEPT_ID.fullmatch(concept)):
        raise _invalid('canonicalId takes the name of a concept as a literal, such as "book"')
    return "" if is_blank(value) else ids.canonical_id(concept, value, verbatim=verbatim)


def _raise(_: Scope, message: Value) -> NoReturn:
    raise Invalid("raised", text(message))


def _lookup(kind: str, values: Mapping[str, str], name: Value) -> str:
    if not isinstance(name, str):
        raise _invalid(f"a {kind}'s name is a string, not {type_name(name)}")
    if name not in values:
        raise Invalid(f"{kind}_unknown", f"this installation has no {kind} named {name[:100]!r}")
    return values[name]


def _hash(_: Scope, value: Value) -> str:
    return hashlib.sha256(text(value).encode(errors="replace")).hexdigest()


_VARIABLE: Final = Entry("v", "string", lambda s, n: _lookup("variable", s.ambient.variables, n))
_SECRET: Final = Entry("v", "string", lambda s, n: _lookup("secret", s.ambient.secrets, n))
FUNCTIONS: Final[Mapping[str, Entry]] = {
    "lower": Entry("v", "string", lambda _, v: text(v).lower()),
    "upper": Entry("v", "string", lambda _, v: text(v).upper()),
    "trim": Entry("v", "string", lambda _, v: text(v).strip()),
    "toString": Entry("v", "string", lambda _, v: text(v)),
    "hash": Entry("v", "string", _hash),
    "shortId": Entry("v", "string", lambda _, v, known: ids.strip_prefix(text(v).strip(), known)),
    "canonicalId": Entry("vv", "string", _canonical_id),
    "addDuration": Entry("vv", "string", _add_duration),
    "daysBetween": Entry("vv", "int", _days_between),
    "error": Entry("v", None, _raise),
    "var": _VARIABLE,
    "systemVar": _VARIABLE,
    "secret": _SECRET,
    "systemSecret": _SECRET,
}
TRAVERSALS: Final = {
    "parentOf": "parent",
    "childOf": "parent",
    "contains": "contains",
    "references": "references",
    "createdBy": "createdBy",
    "equals": "equals",
    "owns": "owns",
    "aliasOf": "alias",
    "ids": "",
}
"""From each to the type of relationship that it follows."""


def as_list(value: Value, user: str) -> list[Value]:
    if isinstance(value, list):
        return value
    if isinstance(value, dict) and isinstance(nodes := value.get("nodes"), list):
        return nodes
    if isinstance(value, dict | Row):
        return [value]
    if is_absent(value):
        return []
    raise Invalid("operand_type", f"`{user}` needs a list, not {type_name(value)}")


def includes(value: Value, part: Value) -> bool:
    if isinstance(value, list):
        raise Invalid("operand_type", "`includes` searches a string: for a list, write `v in xs`")
    if not isinstance(value, str) or is_blank(part):
        return False
    if not isinstance(part, str):
        raise _invalid(f"`includes` takes a string, not {type_name(part)}")
    return part in value


def _present(value: Value) -> Value:
    return None if value is MISSING else value


def _single(items: list[Value]) -> Value:
    if len(items) != 1:
        raise Invalid("single_requires_one", f"`single` needs one element, and got {len(items)}")
    return items[0]


def _position(items: list[Value], n: Value) -> int:
    if not is_number(n):
        raise _invalid(f"`take` and `skip` need a number, not {type_name(n)}")
    return int(max(0, min(operators.as_float(n), len(items))))


def _groups(items: list[Value], key: Each) -> list[Payload]:
    groups: dict[Hashable, Payload] = {}
    for item in items:
        value = _present(key(item))
        groups.setdefault(identity(value), {"key": value, "items": []})["items"].append(item)
    return list(groups.values())


def _distinct(items: list[Value], key: Each = _present) -> list[Value]:
    return [group["items"][0] for group in _groups(items, key)]


def _rank(value: Value) -> tuple[int, Value]:
    if is_absent(value):
        return (0, 0)
    return (1, exact(value)) if is_number(value) else (2, text(value))


def _ordered(items: list[Value], key: Each, descending: bool = False) -> list[Value]:
    return sorted(items, key=lambda item: _rank(key(item)), reverse=descending)


def _numbers(items: list[Value], number: Each) -> list[Value]:
    values = [number(item) for item in items]
    for value in values:
        if not is_number(value):
            raise _invalid(f"the lambda must give numbers, and gave {type_name(value)}")
    return [operators.as_float(value) for value in values]


def _sum(items: list[Value], number: Each) -> Value:
    return functools.reduce(operators.add, _numbers(items, number), 0)


def _average(items: list[Value], number: Each) -> Value:
    return operators.divide(_sum(items, number), len(items)) if items else None


def _reduce(items: list[Value], seed: Value, step: Callable[[Value, Value], Value]) -> Value:
    """A fold alone can wrap its own result, so as to make one too deep or too large to read."""
    result = functools.reduce(step, items, seed)
    level, size = [result], 0
    for _ in range(MAX_VALUE_DEPTH + 1):
        parts = [
            v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list)
        ]
        size += sum(map(len, parts))
        if not parts:
            return result
        if size > BUDGET:
            break
        level = [item for part in parts for item in part]
    raise operators.over_budget("makes a value that is too deep or too large")


METHODS: Final[Mapping[str, Entry]] = {
    "count": Entry("", "int", lambda xs: Integer(len(xs))),
    "any": Entry("p", "bool", lambda xs, p: any(map(p, xs))),
    "all": Entry("p", "bool", lambda xs, p: all(map(p, xs))),
    "empty": Entry("", "bool", lambda xs: not xs),
    "where": Entry("p", "list", lambda xs, p: [x for x in xs if p(x)]),
    "nodes": Entry("", "list", lambda xs: xs),
    "select": Entry("f", "list", lambda xs, f: [_present(f(x)) for x in xs]),
    "first": Entry("", None, lambda xs: xs[0] if xs else None),
    "last": Entry("", None, lambda xs: xs[-1] if xs else None),
    "single": Entry("", None, _single),
    "take": Entry("v", "list", lambda xs, n: xs[: _position(xs, n)]),
    "skip": Entry("v", "list", lambda xs, n: xs[_position(xs, n) :]),
    "distinct": Entry("f?", "list", _distinct),
    "orderBy": Entry("f", "list", _ordered),
    "orderByDesc": Entry("f", "list", lambda xs, f: _ordered(xs, f, descending=True)),
    "groupBy": Entry("f", "list", _groups),
    "sum": Entry("f", "float", _sum),
    "min": Entry("f", "float", lambda xs, f: min(_numbers(xs, f), default=None)),
    "max": Entry("f", "float", lambda xs, f: max(_numbers(xs, f), default=None)),
    "avg": Entry("f", "float", _average),
    "reduce": Entry("vr", None, _reduce),
    "includes": Entry("v", "bool", includes),
}
ON_STORED_NON_LIST: Final[Mapping[str, Value]] = {"any": False, "all": False, "count": Integer(0)}
