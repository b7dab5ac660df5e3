"""The JSON of one result, as an SQL expression of type text. It holds no line break."""

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import Final, TypeAlias

from memql.language.concepts import Concept
from memql.language.plans import Column, Constant, Path
from memql.language.values import as_plain, encode_json
from memql.store.reads.clauses import Call
from memql.store.reads.operands import as_jsonb, descend, prefix, text_array
from memql.store.sql import literal

Projection: TypeAlias = Callable[[Call], str]

_MAX_ARGUMENTS: Final = 100


class _Text(str):
    """Among the pieces of a result, one that is itself JSON text, and not SQL that gives some."""


def whole_row(concept: Concept, *, versioned: bool = False) -> str:
    """The form of `links.for_client`."""
    payload = with_short_ids(concept, ())
    if hidden := concept.hidden_fields:
        payload = f"{payload} - {text_array(hidden)}"
    members: dict[str, Sequence[str]] = {
        "id": ["to_json(id)"],
        "concept": [_Text(_json(concept.id))],
        "type": [_Text(_json(concept.type))],
        "createdAt": [_Text('"'), "memql.instant(created_at)", _Text('"')],
        "createdBy": ["to_json(created_by)"],
        "payload": [payload],
    }
    if versioned:
        members |= {"version": ["version"], "retired": ["retired::text"]}
    return _object(members)


def stored_row(concept: Concept) -> str:
    """The arguments of `Row`, as a list."""
    names = ", ".join(map(literal, (concept.id, concept.type)))
    columns = "version, memql.instant(created_at), created_by, provenance, payload"
    return f"json_build_array({prefix(concept.id)} || id, {names}, {columns})::text"


def shaped(
    concept: Concept, shape: Mapping[str, Column | Path | Constant], *, short_ids: bool
) -> Projection:
    constants = {key: held for key, held in shape.items() if isinstance(held, Constant)}
    members = {
        key: [] if isinstance(held, Constant) else [_member(concept, held, short_ids)]
        for key, held in shape.items()
    }
    if not constants:
        sql = _object(members)
        return lambda _: sql

    def project(call: Call) -> str:
        bound = {
            key: [call.bind(_json(as_plain(constant.evaluate(call.scope))), "text")]
            for key, constant in constants.items()
        }
        return _object(members | bound)

    return project


def _member(concept: Concept, operand: Column | Path, short_ids: bool) -> str:
    if short_ids and operand == Column("id"):
        return "to_json(id)"
    if short_ids and isinstance(operand, Path):
        return f"coalesce({with_short_ids(concept, operand.keys)}, 'null')"
    return f"coalesce({as_jsonb(concept, operand)}, 'null')"


def with_short_ids(concept: Concept, keys: Sequence[str]) -> str:
    """The payload's value at `keys`, after each relationship field in it has lost its prefix."""
    payload = "payload"
    for link in concept.relationships:
        if link.outgoing and all(a == b for a, b in zip(link.keys, keys, strict=False)):
            short = f"memql.short_ids({descend('payload', link.keys)}, {prefix(link.target)})"
            path = text_array(link.keys)
            payload = f"jsonb_set_lax({payload}, {path}, {short}, false, 'return_target')"
    return descend(payload, keys)


def _object(members: Mapping[str, Sequence[str]]) -> str:
    """Joining texts is several times cheaper than having PostgreSQL build a JSON object."""
    pieces: list[str] = [_Text("{")]
    for n, (key, value) in enumerate(members.items()):
        pieces += [_Text(f"{',' if n else ''}{_json(key)}:"), *value]
    parts: list[str] = []
    for kind, run in groupby([*pieces, _Text("}")], type):
        same = list(run)
        parts += [literal("".join(same))] if kind is _Text else same
    chunks = [parts[n : n + _MAX_ARGUMENTS] for n in range(0, len(parts), _MAX_ARGUMENTS)]
    return " || ".join(f"concat({', '.join(chunk)})" for chunk in chunks)


def _json(value: object) -> str:
    return encode_json(value).decode()
