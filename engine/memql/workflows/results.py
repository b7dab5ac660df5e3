"""What a body is given for a call, so that it is the same on a replay as the first time."""

from collections.abc import Mapping
from dataclasses import replace

from memql.language import steps
from memql.language.concepts import Concept
from memql.language.program import Program
from memql.language.values import Integer, Payload, Row, Value, decode_json, encode_json, text


def is_used(step: steps.Call) -> bool:
    return step.returns or step.binds is not None


def as_json(value: Value) -> Value:
    """The value as a replay will find it: a number from a call divides alike both times."""
    return decode_json(encode_json(value))


def replayed(program: Program, step: steps.Call, recorded: Value) -> Value:
    if not is_used(step):
        return None
    if step.kind != "query":
        return Row(**recorded) if step.kind == "mutation" else recorded
    query = program.queries[step.target]
    if query.count:
        return {"count": Integer(recorded["count"])}
    return recorded if query.shape is not None else [Row(**row) for row in recorded]


def without_internals(concepts: Mapping[str, Concept], value: Value) -> Value:
    """Takes the `@internal` fields out of every row in the value, as a reply to a client does."""

    def visible(concept_id: str, payload: Payload) -> Payload:
        hidden = concepts[concept_id].hidden_fields if concept_id in concepts else ()
        return {name: item for name, item in payload.items() if name not in hidden}

    if isinstance(value, Row):
        return replace(value, payload=visible(value.concept, value.payload))
    if isinstance(value, list):
        return [without_internals(concepts, item) for item in value]
    if not isinstance(value, dict):
        return value
    shown = {key: without_internals(concepts, item) for key, item in value.items()}
    if isinstance(shown.get("payload"), dict):
        shown["payload"] = visible(text(shown.get("concept")), shown["payload"])
    return shown
