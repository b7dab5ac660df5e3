"""How to recognise a row in JSON that does not say where it came from."""

import json
import re
from dataclasses import dataclass
from typing import Final

from memql.language.concepts import Concept
from memql.store.relations import relation
from memql.store.sql import statements
from memql.store.writer import Transaction

SQL: Final = statements(__file__)
SHORTEST: Final = 3
SHORTEST_WITHIN: Final = 8
"""A shorter value counts only as a whole string, and a shorter number not at all."""
LONGEST: Final = 64
"""An error quotes only the start of a long value."""


@dataclass(frozen=True, slots=True)
class Clues:
    """Each is a LIKE pattern for the text of a JSON document."""

    whole_row: str
    """The row under its canonical id, as events and journals hold it. It proves what it finds."""
    short_id: list[str]
    values: list[str]
    """Those that no other row of its concept holds. A match may be chance, so it ends no work."""


async def gather(transaction: Transaction, concept: Concept, row_id: str) -> Clues:
    patterns = [_patterns(value) for value in await _values(transaction, concept, row_id)]
    statement = SQL["shared"].format(rows=relation(concept.id))
    found = await transaction.connection.fetch(statement, row_id, [each[0] for each in patterns])
    shared = {pattern for (pattern,) in found}
    canonical = _quoted(f"{concept.id}:{row_id}")
    return Clues(
        _containing(f'"id": {canonical}'),
        [_containing(_quoted(row_id)), _containing(canonical)],
        [*{pattern for each in patterns if each[0] not in shared for pattern in each}],
    )


async def _values(transaction: Transaction, concept: Concept, row_id: str) -> list[str]:
    """Without references, and the program's own words: those would lead to other rows' records."""
    references = [link.keys[0] for link in concept.relationships if link.outgoing]
    if concept.authz.owner:
        references.append(concept.authz.owner)
    found = await transaction.connection.fetch(
        SQL["values"], concept.id, row_id, references, SHORTEST, SHORTEST_WITHIN
    )
    texts = [
        text for files in transaction.loaded.source.domains.values() for text in files.values()
    ]
    words = set(re.findall(r"\w+", " ".join(texts)))
    return [value for (value,) in found if value not in words]


def _patterns(value: str) -> list[str]:
    """As PostgreSQL spells it, and then as a webhook might."""
    start = value[:LONGEST]
    spellings = [_quoted(start), json.dumps(start)]
    if len(start) >= SHORTEST_WITHIN:
        spellings = [*(text[1:-1] for text in spellings), start]
    return [_containing(spelling) for spelling in spellings]


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _containing(text: str) -> str:
    return "%" + re.sub(r"[\\%_]", r"\\\g<0>", text) + "%"
