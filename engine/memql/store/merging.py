"""How a mutation's delta lands on a stored payload."""

from collections.abc import Callable, Mapping
from typing import Final

from memql.language.concepts import Concept, TypeName
from memql.language.constructs import MergeRule, Mutation
from memql.language.values import Payload, Value, is_empty, text


def merge(mutation: Mutation, concept: Concept, stored: Payload, delta: Payload) -> Payload:
    if mutation.merge:
        delta = dict(delta)
        for rule, combine in _RULES.items():
            for name in mutation.merge.get(rule, ()):
                if name in delta:
                    value = combine(stored.get(name), delta[name])
                    if value is _KEEP:
                        del delta[name]
                    else:
                        delta[name] = value
    payload = stored | delta
    if mutation.scrub_pii:
        for field in concept.schema.fields.values():
            if field.pii:
                _scrub(payload, field.name, field.type.name)
    return payload


_KEEP: Final = object()


def _deep_merge(stored: Value, written: Value) -> Value:
    if not (isinstance(stored, dict) and isinstance(written, dict)):
        return written
    return stored | {key: _deep_merge(stored.get(key), value) for key, value in written.items()}


def _stored_list(value: Value) -> list[Value]:
    return value if isinstance(value, list) else []


def _written_list(value: Value) -> list[Value]:
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


def _union(stored: Value, written: Value) -> list[Value]:
    members: dict[str, Value] = {}
    for member in _stored_list(stored) + _written_list(written):
        members.setdefault(text(member), member)
    return list(members.values())


def _difference(stored: Value, written: Value) -> list[Value]:
    removed = {text(member) for member in _written_list(written)}
    return [member for member in _stored_list(stored) if text(member) not in removed]


_RULES: Final[Mapping[MergeRule, Callable[[Value, Value], Value]]] = {
    "createOnly": lambda stored, written: _KEEP,
    "noUnset": lambda stored, written: (
        _KEEP if is_empty(written) and not is_empty(stored) else written
    ),
    "appendFields": lambda stored, written: _stored_list(stored) + _written_list(written),
    "addToSet": _union,
    "removeFromSet": _difference,
    "mergeFields": _deep_merge,
}

_ZEROS: Final[Mapping[TypeName, Callable[[], Value]]] = {
    "string": str,
    "bool": bool,
    "int": int,
    "float": int,
    "object": dict,
    "map": dict,
    "list": list,
}


def _scrub(payload: Payload, name: str, kind: TypeName) -> None:
    if kind in _ZEROS:
        payload[name] = _ZEROS[kind]()
    else:
        payload.pop(name, None)
