"""A concept's fields as typed columns. No stored value can make one of them fail."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Final, NamedTuple

from memql.language.concepts import Concept, Field, Type
from memql.store.reads.projections import with_short_ids
from memql.store.sql import literal
from memql.store.views.gates import hidden_paths, is_hidden, passes


class Column(NamedTuple):
    type: str
    sql: str


class _Scalar(NamedTuple):
    json_type: str
    sql_type: str
    conversion: str


_TEXT: Final = _Scalar("string", "text", "memql.string({})")
_SCALARS: Final = {
    "string": _TEXT,
    "enum": _TEXT,
    "datetime": _Scalar("string", "timestamp with time zone", "memql.timestamp(memql.string({}))"),
    "bool": _Scalar("boolean", "boolean", "memql.boolean({})"),
    "int": _Scalar("number", "numeric", "memql.whole(memql.number({}))"),  # it may outgrow bigint
    "float": _Scalar("number", "numeric", "memql.number({})"),
}
_ANY: Final = Type("any")


def columns(concept: Concept) -> dict[str, Column]:
    found = {
        "id": Column("text", "id"),
        "createdAt": Column("timestamp with time zone", "created_at"),
        "createdBy": Column("text", 'created_by COLLATE "default"'),
    }
    for name, held in passes(concept).items():
        declared, value = concept.schema.fields[name].type, with_short_ids(concept, [name])
        if scalar := _SCALARS.get(declared.name):
            sql_type, sql = scalar.sql_type, scalar.conversion.format(value)
        else:
            sql_type, sql = "jsonb", f"nullif({_shown(declared, value)}, 'null')"
        gate = f"FROM memql.views WHERE concept = {literal(concept.id)}"
        is_open = f"(SELECT {literal(held)} = ANY (shown) {gate})"  # once for the whole query
        found[name] = Column(sql_type, f"CASE WHEN {is_open} THEN {sql} END")
    return found


def _shown(declared: Type, value: str) -> str:
    """The value without what is hidden, undeclared or of the wrong type, at any depth.

    A row written under an older declaration may hold a secret where this one expects none.
    """
    if declared.name == "any":
        return value
    if scalar := _SCALARS.get(declared.name):
        return _if_type(scalar.json_type, value, value)
    if declared.variants:
        declared = _merged(declared)
    is_list = declared.name == "list"
    if declared.fields is None and declared.element in (None, _ANY):
        return _if_type("array" if is_list else "object", value, value)
    item = _shown(declared.element, "value") if declared.element else _member(declared)
    if is_list:
        source = f"jsonb_array_elements({value}) WITH ORDINALITY AS items(value, n)"
        joined = f"SELECT coalesce(jsonb_agg({item} ORDER BY n), '[]') FROM {source}"
        return _if_type("array", value, f"({joined})")
    members = f"(SELECT key, {item} AS kept FROM jsonb_each({value})) AS members"
    joined = f"SELECT coalesce(jsonb_object_agg(key, kept), '{{}}') FROM {members}"
    return _if_type("object", value, f"({joined} WHERE kept IS NOT NULL)")


def _member(block: Type) -> str:
    cases = [
        f"WHEN {literal(name)} THEN {'NULL' if is_hidden(field) else _shown(field.type, 'value')}"
        for name, field in (block.fields or {}).items()
    ]
    otherwise = "value" if block.open else "NULL::jsonb"
    return f"CASE key {' '.join(cases)} ELSE {otherwise} END" if cases else otherwise


def _merged(declared: Type) -> Type:
    """One block for every variant, since a stored discriminator need not match its value."""
    blocks = declared.variants.values()
    namesakes: dict[str, list[Field]] = {}
    for block in blocks:
        for name, field in (block.fields or {}).items():
            namesakes.setdefault(name, []).append(field)
    fields = {name: _strictest(same) for name, same in namesakes.items()}
    if key := declared.discriminator:
        fields.setdefault(key, Field(key, Type("string")))
    return Type("object", fields=fields, open=any(block.open for block in blocks))


def _strictest(fields: Sequence[Field]) -> Field:
    first, hidden = fields[0], any(map(is_hidden, fields))
    if all(field.type == first.type for field in fields):
        return replace(first, secret=hidden)
    holds_hidden = any(any(hidden_paths(field.type)) for field in fields)
    return replace(first, type=_ANY, secret=hidden or holds_hidden)


def _if_type(json_type: str, value: str, result: str) -> str:
    return f"CASE WHEN jsonb_typeof({value}) = '{json_type}' THEN {result} END"
