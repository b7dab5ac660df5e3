"""Declared fields as JSON Schema, for clients and for models."""

from collections.abc import Mapping
from typing import Final

from memql.language.concepts import Field, Type
from memql.language.values import Payload, without_nulls

_SCALARS: Final[Mapping[str, Payload]] = {
    "string": {"type": "string"},
    "enum": {"type": "string"},
    "datetime": {"type": "string", "format": "date-time"},
    "bool": {"type": "boolean"},
    "int": {"type": "integer"},
    "float": {"type": "number"},
    "any": {},
}


def object_schema(fields: Mapping[str, Field], is_open: bool = False) -> Payload:
    return {
        "type": "object",
        "properties": {name: field_schema(field) for name, field in fields.items()},
        "required": [name for name, field in fields.items() if field.required],
        "additionalProperties": is_open,
    }


def field_schema(field: Field) -> Payload:
    schema = type_schema(field.type)
    if field.type.name == "datetime" and not field.required:  # either of these clears it
        schema = {"anyOf": [schema, {"enum": ["", None]}]}
    return schema | ({"description": field.description} if field.description else {})


def type_schema(declared: Type) -> Payload:
    """JSON Schema, in the dialect of OpenAPI 3.1."""
    element = type_schema(declared.element) if declared.element else {}
    if declared.variants:
        return {"anyOf": [type_schema(variant) for variant in declared.variants.values()]}
    if declared.name == "list":
        return {"type": "array", "items": element}
    if declared.fields is not None:
        return object_schema(declared.fields, declared.open)
    if declared.name in ("object", "map"):
        return {"type": "object", "additionalProperties": element}
    constraints = {
        "enum": list(declared.choices) or None,
        "minimum": declared.minimum,
        "maximum": declared.maximum,
        "minLength": declared.min_length,
        "maxLength": declared.max_length,
        "pattern": declared.pattern,
    }
    return _SCALARS[declared.name] | without_nulls(constraints)
