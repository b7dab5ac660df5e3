"""Relationship fields hold canonical ids in storage, and short ones on the way out."""

from collections.abc import Callable, Mapping
from functools import partial

from memql.errors import Invalid
from memql.language.concepts import Concept
from memql.language.ids import strip_prefix
from memql.language.values import Payload, Row, Value, text


def link(concept: Concept, payload: Payload) -> Payload:
    return _map_links(concept, payload, canonical_link)


def canonical_link(target: str, value: str) -> str:
    """A colon alone is no fault here: the target may be, or may have been, a mirror."""
    if not value.strip() or value.startswith(f"{target}:"):
        return value
    if strip_prefix(value) != value:
        raise Invalid("id_invalid", f"{value[:200]!r} is not an id of {target}")
    return f"{target}:{value}"


def for_client(concept: Concept, row: Row) -> Payload:
    """A whole row as a reply shows it. Reads build the same form in SQL."""
    return {
        "id": row.short_id,
        "concept": row.concept,
        "type": row.type,
        "createdAt": row.created_at,
        "createdBy": row.created_by,
        "payload": payload_for_client(concept, row.payload),
    }


def result_for_client(concepts: Mapping[str, Concept], value: Value) -> Value:
    """What a body returned, with the rows in it shown as a query would show them."""
    if isinstance(value, list):
        return [result_for_client(concepts, item) for item in value]
    if not isinstance(value, dict):
        return value
    shown = {key: result_for_client(concepts, item) for key, item in value.items()}
    if isinstance(row_id := value.get("id"), str):
        prefix = row_id.removesuffix(f":{strip_prefix(row_id, concepts)}")
        concept = concepts.get(text(value.get("concept", prefix)))
        shown["id"] = _short_link(concept.id, row_id) if concept else strip_prefix(row_id)
        if concept and isinstance(value.get("payload"), dict):
            shown["payload"] = payload_for_client(concept, value["payload"])
        elif concept:
            shown = _map_shaped_links(concept, shown)
    return shown


def _map_shaped_links(concept: Concept, shaped: Payload) -> Payload:
    """A shape holds a path's value under the path's last key."""
    for relationship in concept.relationships:
        if relationship.outgoing:
            shorten = partial(_short_link, relationship.target)
            for start in range(len(relationship.keys)):
                shaped = _map_at(shaped, relationship.keys[start:], shorten)
    return shaped


def _short_link(target: str, value: str) -> str:
    return value.removeprefix(f"{target}:")


def payload_for_client(concept: Concept, payload: Payload) -> Payload:
    payload = _map_links(concept, payload, _short_link)
    if hidden := concept.hidden_fields:
        return {name: value for name, value in payload.items() if name not in hidden}
    return payload


def _map_links(concept: Concept, payload: Payload, convert: Callable[[str, str], str]) -> Payload:
    for relationship in concept.relationships:
        if relationship.outgoing:
            payload = _map_at(payload, relationship.keys, partial(convert, relationship.target))
    return payload


def _map_at(value: Value, keys: tuple[str, ...], convert: Callable[[str], str]) -> Value:
    if not keys:
        if isinstance(value, list):
            return [convert(item) if isinstance(item, str) else item for item in value]
        return convert(value) if isinstance(value, str) else value
    if isinstance(value, dict) and keys[0] in value:
        return {**value, keys[0]: _map_at(value[keys[0]], keys[1:], convert)}
    return value
