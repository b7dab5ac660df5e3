"""`/openapi.json`: the fixed routes of `openapi.yaml`, plus a typed one for each construct."""

from pathlib import Path
from typing import Final

import yaml

from memql.api import descriptors
from memql.language import plans, schemas
from memql.language.concepts import Concept
from memql.language.constructs import Construct, Mutation, Query
from memql.language.program import Program, per_program
from memql.language.values import Payload, encode_json

CALLABLE: Final = ("query", "mutation", "logic", "automation", "builtin")
_STRING: Final = {"type": "string"}


@per_program
def encoded(program: Program) -> bytes:
    document = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8"))
    for concept in program.concepts.values():
        document["components"]["schemas"][_schema_name(concept.id)] = _row(concept)
    for kind in CALLABLE:
        for name, construct in program.by_kind[kind].items():
            if not (construct.disabled or construct.server_only):
                operation = _operation(program, kind, construct)
                document["paths"][f"/v1/{kind}/{name}"] = {"post": operation}
    return encode_json(document)


def _operation(program: Program, kind: str, construct: Construct) -> Payload:
    args = schemas.object_schema(construct.args.fields)
    reply = {
        "type": "object",
        "properties": {"result": _result(program, construct), "cursor": _ref("Cursor")},
        "required": ["result", "cursor"],
    }
    return {
        "operationId": f"{kind}.{construct.name}",
        "tags": [construct.domain],
        "description": construct.description,
        "parameters": [{"$ref": "#/components/parameters/cursor"}] if kind == "query" else [],
        "requestBody": {"required": bool(args["required"]), "content": _json(args)},
        "responses": {
            "200": {"description": "The result.", "content": _json(reply)},
            "default": {"$ref": "#/components/responses/Problem"},
        },
    }


def _result(program: Program, construct: Construct) -> Payload:
    if isinstance(construct, Mutation):
        return _ref(_schema_name(construct.concept))
    if not isinstance(construct, Query):
        return {}  # a body's value has no declared type
    if construct.count:
        return _object({"count": {"type": "integer"}})
    if construct.shape is None:
        return {"type": "array", "items": _ref(_schema_name(construct.concept))}
    concept = program.concepts[construct.concept]
    shaped = {key: _projected(concept, source) for key, source in construct.shape.items()}
    return {"type": "array", "items": _object(shaped)}


def _projected(concept: Concept, source: plans.Column | plans.Path | plans.Constant) -> Payload:
    if isinstance(source, plans.Column) and source.name != "provenance":
        return _STRING
    if not isinstance(source, plans.Path):
        return {}
    fields, always, schema = concept.schema.fields, True, {}
    for key in source.keys:
        if (field := fields.get(key)) is None:
            return {}
        fields, always = field.type.fields or {}, always and field.required
        schema = schemas.field_schema(field)
    return schema if always else {"anyOf": [schema, {"type": "null"}]}


def _row(concept: Concept) -> Payload:
    row = _object(
        {
            "id": _STRING,
            "concept": {"const": concept.id},
            "type": _STRING,
            "createdAt": {"type": "string", "format": "date-time"},
            "createdBy": _STRING,
            "payload": descriptors.payload_schema(concept),
        }
    )
    return {**row, "description": concept.description, "x-memql": descriptors.data_origin(concept)}


def _object(properties: Payload) -> Payload:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _schema_name(concept_id: str) -> str:
    return concept_id.replace(":", ".")


def _ref(name: str) -> Payload:
    return {"$ref": f"#/components/schemas/{name}"}


def _json(schema: Payload) -> Payload:
    return {"application/json": {"schema": schema}}
