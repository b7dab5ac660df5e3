"""A stored field that its concept has since dropped is carried along, and blocks no write."""

from collections.abc import Callable, Hashable
from typing import TypeAlias

from memql.errors import Invalid
from memql.language.concepts import Concept, Type
from memql.language.validation import storable
from memql.language.values import MISSING, Payload, Value, identity, text

Path: TypeAlias = tuple[str, ...]
"""It has no positions, since a list's elements move."""


def validate(concept: Concept, payload: Payload, stored: Payload | None) -> None:
    try:
        _validate(concept, payload, stored)
    except Invalid as error:
        name = text(error.details.get("field")).partition(".")[0]
        if not stored or payload.get(name, MISSING) != stored.get(name, MISSING):
            raise
        message = f"{error.message}; the stored row is from before this rule, so set {name} too"
        raise Invalid(error.code, message, **error.details) from None


def _validate(concept: Concept, payload: Payload, stored: Payload | None) -> None:
    """An undeclared field passes, at any depth, where `stored` has it with the same value."""
    try:
        concept.schema.validate(payload)
    except Invalid:
        if stored is None:
            raise
        whole = Type("object", fields=concept.schema.fields)
        left: set[tuple[Path, Hashable]] = set()
        _pruned(stored, whole, {}, (), lambda path, item: left.add((path, identity(item))))
        if not left:
            raise

        def is_left(path: Path, item: Value) -> bool:
            storable(item, ".".join(path))  # which bounds its depth
            return (path, identity(item)) in left

        concept.schema.validate(_pruned(payload, whole, {}, (), is_left))


def _pruned(
    value: Value,
    declared: Type,
    holder: Payload,
    path: Path,
    drops: Callable[[Path, Value], object],
) -> Value:
    """Without the undeclared fields that `drops` picks. `holder` may select a variant."""
    if (element := declared.element) and isinstance(value, list):
        return [_pruned(item, element, holder, path, drops) for item in value]
    if not isinstance(value, dict):
        return value
    if element:
        return {k: _pruned(item, element, holder, (*path, k), drops) for k, item in value.items()}
    if selector := declared.discriminator:
        chosen = text(holder.get(selector, value.get(selector)))
        declared = declared.variants.get(chosen, declared)
    if (fields := declared.fields) is None:
        return value
    kept = {}
    for key, item in value.items():
        if key in fields:
            kept[key] = _pruned(item, fields[key].type, value, (*path, key), drops)
        elif key == selector or not drops((*path, key), item):
            kept[key] = item
    return kept
