"""What a plan reads from a row, as SQL.

Columns are never qualified. A traversal cannot see the outer row, so the innermost row is always
the one meant, and the same text serves as an index expression.
"""

from collections.abc import Sequence

from memql.language.concepts import Concept, Type
from memql.language.plans import Column, Count, Path
from memql.store.sql import literal


def as_jsonb(concept: Concept, operand: Column | Path | Count) -> str:
    match operand:
        case Count(of):
            return f"to_jsonb(memql.count({as_jsonb(concept, of)}))"
        case Path(keys, element):
            return descend("payload" if element is None else element_name(element), keys)
        case Column("provenance", keys):
            return descend("provenance", keys)
    return descend(f"to_jsonb({_intrinsic(concept, operand)})", operand.keys)


def as_text(concept: Concept, operand: Column | Path) -> str:
    """A string itself, null where the value is absent, and otherwise its JSON."""
    if isinstance(operand, Path) and operand.keys:
        return descend("payload", operand.keys, to_text=True)
    if isinstance(operand, Column) and operand.name != "provenance" and not operand.keys:
        return _intrinsic(concept, operand)
    return f"({as_jsonb(concept, operand)} #>> '{{}}')"


def element_name(number: int) -> str:
    return f"element_{number}"


def descend(value: str, keys: Sequence[str], *, to_text: bool = False) -> str:
    if not keys:
        return value
    suffix = ">" if to_text else ""
    if len(keys) == 1 and not keys[0].isdigit():
        return f"({value} ->{suffix} {literal(keys[0])})"
    return f"({value} #>{suffix} {text_array(keys)})"  # this form also indexes lists


def text_array(keys: Sequence[str]) -> str:
    return f"ARRAY[{', '.join(map(literal, keys))}]"


def prefix(concept_id: str) -> str:
    """What a canonical id has before the short one."""
    return literal(f"{concept_id}:")


def declared_type(concept: Concept, keys: Sequence[str]) -> Type:
    found = Type("object", fields=concept.schema.fields)
    for key in keys:
        field = (found.fields or {}).get(key)
        found = found.element or (field.type if field else Type("any"))
    return found


def _intrinsic(concept: Concept, column: Column) -> str:
    return {
        "id": f"({prefix(concept.id)} || id)",
        "concept": f"{literal(concept.id)}::text",
        "type": f"{literal(concept.type)}::text",
        "createdAt": "memql.instant(created_at)",
        "createdBy": "created_by",
    }[column.name]
