"""How a mutation's delta lands on a stored payload."""

from collections.abc import Callable, Mapping
from typing import Final

from memql.errors import Invalid
from memql.language import validation
from memql.language.concepts import Concept, Field, Type, TypeName
from memql.language.constructs import MergeRule, Mutation
from memql.language.values import Payload, Value, is_empty, text
from memql.store.links import link


def merge(mutation: Mutation, concept: Concept, stored: Payload, delta: Payload) -> Payload:
    if mutation.merge:
        delta = dict(delta)
        if sets := [name for rule in _SET_RULES for name in mutation.merge.get(rule, ())]:
            # Ids in a set are compared as canonical, however they were given.
            stored = stored | link(concept, {name: stored[name] for name in sets if name in stored})
            delta = link(concept, delta)
        for rule, combine in _RULES.items():
            for name in mutation.merge.get(rule, ()):
                if name in delta:
                    value = combine(stored.get(name), delta[name])
                    if value is _KEEP:
                        del delta[name]
                    else:
                        delta[name] = value
    payload = stored | delta
    return _scrubbed(concept.schema.fields, payload) if mutation.scrub_pii else payload


_KEEP: Final = object()
_SET_RULES: Final[tuple[MergeRule, ...]] = ("addToSet", "removeFromSet")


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


def _scrubbed(fields: Mapping[str, Field], payload: Payload) -> Payload:
    """Each `@pii` field, at any depth, becomes its zero, or goes if it may not hold that."""
    payload = dict(payload)
    for name, field in fields.items():
        if field.pii and _takes_zero(field):
            payload[name] = _ZEROS[field.type.name]()
        elif field.pii and field.required:
            message = f"@scrubPii cannot clear {name}, which may not be empty: make it optional"
            raise Invalid("field_invalid", message, field=name)
        elif field.pii:
            payload.pop(name, None)
        elif name in payload:
            payload[name] = _scrubbed_within(field.type, payload[name], payload)
    return payload


def _scrubbed_within(declared: Type, value: Value, holder: Payload) -> Value:
    if declared.element and isinstance(value, list):
        return [_scrubbed_within(declared.element, item, holder) for item in value]
    if not isinstance(value, dict):
        return value
    if declared.element:
        return {k: _scrubbed_within(declared.element, item, holder) for k, item in value.items()}
    if key := declared.discriminator:
        declared = declared.variants.get(text(holder.get(key, value.get(key))), declared)
    return _scrubbed(declared.fields or {}, value)


def _takes_zero(field: Field) -> bool:
    if field.type.name not in _ZEROS:
        return False
    try:
        schema = validation.schema("", {field.name: field}, "field")
        schema.validate({field.name: _ZEROS[field.type.name]()})
    except Invalid:
        return False
    return True
