"""Concepts and constructs as clients see them, so that none has to parse `.memql`."""

from memql.language.concepts import Concept
from memql.language.constructs import Construct
from memql.language.schemas import object_schema
from memql.language.values import Payload


def describe_concept(concept: Concept) -> Payload:
    return {
        "id": concept.id,
        **data_origin(concept),
        "origin": concept.origin,
        "domain": concept.domain,
        "type": concept.type,
        "description": concept.description,
        "schema": payload_schema(concept),
        **concept.hints,
    }


def data_origin(concept: Concept) -> Payload:
    return {
        "dataState": concept.data_state,
        "dataOrigin": concept.data_origin,
        "dataMirroredTo": list(concept.mirrored_to),
    }


def describe_construct(kind: str, construct: Construct) -> Payload:
    return {
        "kind": kind,
        "name": construct.name,
        "origin": construct.origin,
        "domain": construct.domain,
        "description": construct.description,
        "disabled": construct.disabled,
        "args": object_schema(construct.args.fields),
    }


def payload_schema(concept: Concept) -> Payload:
    return object_schema({k: f for k, f in concept.schema.fields.items() if not f.internal})
