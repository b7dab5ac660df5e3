"""What an edit would do to the running installation. Nothing here writes."""

import functools
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Final

from pydantic import ValidationError

from memql.errors import Invalid
from memql.language.concepts import Concept
from memql.language.differences import Difference, differences
from memql.language.program import Program
from memql.language.values import Payload, decode_json
from memql.resources.connector import ConnectorSpec
from memql.runtime.admission import Admission, admit
from memql.store import dropped_fields
from memql.store.database import Database
from memql.store.links import link
from memql.store.programs import Loaded, ProgramSource
from memql.store.sql import statements

SQL = statements(__file__)
BATCH_BYTES: Final = 64 * 1024
"""A few milliseconds of validation, after which other requests have their turn."""
SLICE_SECONDS: Final = 1
KEPT_EXAMPLES: Final = 5


@dataclass(frozen=True)
class Preview:
    admission: Admission
    """What the operator would decide."""
    running: Program
    edited: Program
    """With the edit in force, even if that breaks an importer."""
    differences: Sequence[Difference]

    def reshaped(self) -> list[str]:
        """The concepts whose stored rows would meet other rules. A new one may have had rows."""
        return [
            new.id
            for new in self.edited.concepts.values()
            if (old := self.running.concepts.get(new.id)) is None
            or (old.schema.fields, old.relationships) != (new.schema.fields, new.relationships)
        ]


@dataclass
class Tally:
    checked: int = 0
    invalid: int = 0
    """Those that the running concept refuses as well are not counted."""
    examples: list[Payload] = field(default_factory=list)


@functools.lru_cache(maxsize=1)  # each slice of a scan asks again
def preview(running: Loaded, encoded_edit: bytes) -> Preview:
    """As with `kubectl apply`, the domains and connectors that the edit leaves out stay."""
    edit = ProgramSource.decode(encoded_edit)
    domains = {**running.source.domains, **edit.domains}
    specs = {**running.source.connectors, **edit.connectors}
    connectors = {name: _connector(name, spec) for name, spec in specs.items()}
    admission = outcome = admit(running.source, domains, connectors)
    if admission.refusals:  # with nothing to protect, the importers give way instead
        outcome = admit(None, domains, connectors)
    loadable = edit.domains.keys() - outcome.refusals.keys()
    found = list(differences(running.program, outcome.program, loadable))
    return Preview(admission, running.program, outcome.program, found)


async def revalidate(
    db: Database, old: Concept | None, new: Concept, after: str
) -> tuple[Tally, str | None]:
    """Goes through the live rows for about a second, and gives the id to go on after, if any."""
    tally, deadline = Tally(), time.monotonic() + SLICE_SECONDS
    while rows := await db.pool.fetch(SQL["rows_after"], new.id, after, BATCH_BYTES):
        for row_id, encoded in rows:
            payload = decode_json(encoded)
            if (fault := _fault(new, payload)) and not (old and _fault(old, payload)):
                tally.invalid += 1
                if len(tally.examples) < KEPT_EXAMPLES:
                    tally.examples.append({"id": row_id, "message": fault})
        tally.checked += len(rows)
        after = rows[-1]["id"]
        if time.monotonic() > deadline:
            return tally, after
    return tally, None


def _fault(concept: Concept, payload: Payload) -> str | None:
    """Why a write that changed nothing would be refused. Reports end up in logs: no values."""
    try:
        dropped_fields.validate(concept, link(concept, payload), payload)
    except Invalid as error:
        if error.code == "id_invalid":
            return "a relationship's field holds the id of another concept"
        return error.message.partition(": ")[2].partition(", got ")[0]
    return None


def _connector(name: str, spec: Payload) -> ConnectorSpec:
    try:
        return ConnectorSpec.model_validate(spec)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, ("connectors", name, *first["loc"])))
        raise Invalid("argument_invalid", f"{place}: {first['msg']}", field="connectors") from None
