"""Row ids. A canonical one is `<concept id>:<short id>`."""

import re
from collections.abc import Container
from decimal import Decimal
from typing import Final

from memql.errors import Invalid
from memql.language.values import Value, is_absent, text, type_name

NAMESPACE: Final = re.compile(r"[a-z][a-z0-9_]*(:[a-z][a-z0-9_]*)*")
CONCEPT_NAME: Final = re.compile(r"[a-z][a-zA-Z0-9]*")
CONCEPT_ID: Final = re.compile(rf"v[0-9]+:{NAMESPACE.pattern}:{CONCEPT_NAME.pattern}")
_PREFIX: Final = re.compile(r"v[0-9]+:[a-z0-9_]+:[a-zA-Z0-9_]+:(?=.)", re.DOTALL)
_MOST_SEGMENTS: Final = 20


def short_id(concept: str, value: Value, *, verbatim: bool = False) -> str:
    """The short id that `value` names under `concept`, or "" where it is blank.

    `verbatim` is for a mirror, whose origin's ids may hold any character: nothing is trimmed, and
    only this concept's own prefix is taken off.
    """
    if not (isinstance(value, str | int | float | Decimal) or is_absent(value)):
        raise Invalid("id_invalid", f"an id is a string, not {type_name(value)}", field="id")
    if verbatim:
        return text(value).removeprefix(f"{concept}:")
    short = text(value).strip().removeprefix(f"{concept}:")
    if ":" in short:
        raise Invalid(
            "id_invalid",
            f"{short[:200]!r} is not an id of {concept}: "
            f"give a short id with no colon, or one that starts with {concept}:",
            field="id",
        )
    return short


def canonical_id(concept: str, value: Value, *, verbatim: bool = False) -> str:
    """`short_id` with the concept's prefix, or "" where it is blank."""
    short = short_id(concept, value, verbatim=verbatim)
    return short and f"{concept}:{short}"


def strip_prefix(row_id: str, concepts: Container[str] = ()) -> str:
    """The id without one concept prefix. Only `concepts` can tell where a long namespace ends."""
    parts = row_id.split(":", _MOST_SEGMENTS)
    for end in range(len(parts) - 1, 3, -1):
        if ":".join(parts[:end]) in concepts:
            return ":".join(parts[end:])
    prefix = _PREFIX.match(row_id)
    return row_id[prefix.end() :] if prefix else row_id
