"""The JSON of one result, as an SQL expression that gives its bytes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Final, TypeAlias

from memql.language.concepts import Concept
from memql.language.plans import Column, Constant, Path
from memql.language.values import as_plain, encode_json
from memql.store.links import internal_fields
from memql.store.reads.clauses import Call
from memql.store.reads.operands import as_jsonb, descend, prefix, text_array
from memql.store.sql import literal

Projection: TypeAlias = Callable[[Call], str]

VERSION: Final = {"version": "version", "retired": "retired::text"}


def whole_row(concept: Concept, more: Mapping[str, str] | None = None) -> str:
    """The form of `links.for_client`."""
    payload = _with_short_ids(concept, ())
    if hidden := internal_fields(concept):
        payload = f"{payload} - {text_array(hidden)}"
    return _object(
        {
            "id": "to_json(id)",
            "concept": literal(_json(concept.id)),
            "type": literal(_json(concept.type)),
            "createdAt": "'\"' || memql.instant(created_at) || '\"'",
            "createdBy": "to_json(created_by)",
            "payload": payload,
            **(more or {}),
        }
    )


def shaped(
    concept: Concept, shape: Mapping[str, Column | Path | Constant], *, short_ids: bool
) -> Projection:
    constants = {key: held for key, held in shape.items() if isinstance(held, Constant)}
    members = {
        key: "" if isinstance(held, Constant) else _member(concept, held, short_ids)
        for key, held in shape.items()
    }
    if not constants:
        sql = _object(members)
        return lambda _: sql

    def project(call: Call) -> str:
        bound = {
            key: call.bind(_json(as_plain(constant.evaluate(call.scope))), "text")
            for key, constant in constants.items()
        }
        return _object(members | bound)

    return project


def _member(concept: Concept, operand: Column | Path, short_ids: bool) -> str:
    if short_ids and operand == Column("id"):
        return "to_json(id)"
    if short_ids and isinstance(operand, Path):
        return f"coalesce({_with_short_ids(concept, operand.keys)}, 'null')"
    return f"coalesce({as_jsonb(concept, operand)}, 'null')"


def _with_short_ids(concept: Concept, keys: Sequence[str]) -> str:
    """The payload's value at `keys`, after each relationship field in it has lost its prefix."""
    payload = "payload"
    for link in concept.relationships:
        if link.outgoing and all(a == b for a, b in zip(link.keys, keys, strict=False)):
            short = f"memql.short_ids({descend('payload', link.keys)}, {prefix(link.target)})"
            path = text_array(link.keys)
            payload = f"jsonb_set_lax({payload}, {path}, {short}, false, 'return_target')"
    return descend(payload, keys)


def _object(members: Mapping[str, str]) -> str:
    """Joining texts is several times cheaper than having PostgreSQL build a JSON object."""
    parts: list[str] = []
    for key, value in members.items():
        parts += [literal(("," if parts else "{") + _json(key) + ":"), f"({value})::text"]
    return f"convert_to(concat(VARIADIC ARRAY[{', '.join(parts or [literal('{')])}, '}}']), 'UTF8')"


def _json(value: object) -> str:
    return encode_json(value).decode()
