"""Says which steps of the runbook for moving an origin hold. It changes nothing."""

from typing import Final, NamedTuple

from asyncpg import Record

from memql.errors import Invalid
from memql.language.concepts import MEMQL, Concept
from memql.language.values import Payload
from memql.store.database import Database
from memql.store.sql import statements
from memql.sync import domains, health
from memql.sync.health import DomainHealth

SQL = statements(__file__)
STEPS: Final = (
    "Backfill the other side",
    "Freeze writes at the old origin",
    "Flip the declaration",
    "Verify the direction reversed",
)


class _Finding(NamedTuple):
    holds: bool | None
    """None where MemQL cannot tell."""
    detail: str


_PAST: Final = _Finding(None, "it can no longer be checked, since the declaration has been flipped")


async def check(db: Database, concept: Concept, to: str) -> Payload:
    """`to` is the new origin: MemQL, or a connector that the concept names."""
    if to != MEMQL and to not in concept.connectors:
        fix = (
            f'add @mirroredTo("{to}") first, to backfill it'
            if concept.data_origin == MEMQL
            else ("move it to memql first")
        )
        raise Invalid("move_invalid", f"{concept.id} does not name {to}; {fix}")
    sides = [
        (domain, (await db.pool.fetch(SQL["facts"], domain.connector, concept.id))[0])
        for domain in await health.read(db)
        if (domain.concept_id, domain.direction) == (concept.id, domains.direction(concept))
        and domain.connector in concept.connectors
        and to in (MEMQL, domain.connector)
    ]
    if concept.data_origin == to:
        lacks = [lack for side in sides for lack in (*_unsynced(*side), *_unproven(*side))]
        flowing = "changes flow from " + to if sides else "nothing mirrors it"
        findings = [_PAST, _PAST, _Finding(True, f"its origin is {to}"), _all(lacks, flowing)]
    else:
        unflipped = _Finding(False, f"its origin is still {concept.data_origin}")
        lacks = [lack for side in sides for lack in (*_unsynced(*side), *_unverified(*side))]
        complete = _all(lacks, f"{to} has a complete copy")
        findings = [complete, _frozen(concept, sides[0][1]), unflipped, unflipped]
    steps = [
        {"step": number, "name": name, **finding._asdict()}
        for number, (name, finding) in enumerate(zip(STEPS, findings, strict=True), 1)
    ]
    return {"conceptId": concept.id, "dataState": concept.data_state, "to": to, "steps": steps}


def _all(lacks: list[str], otherwise: str) -> _Finding:
    return _Finding(not lacks, "; ".join(lacks) or otherwise)


def _unsynced(domain: DomainHealth, facts: Record) -> list[str]:
    is_mirror = domain.direction == "inbound"
    waiting = domain.inbound_depth + facts["doubts"]
    lacks = {
        f"the backfill is {domain.backfill_status}, not complete": (
            is_mirror and domain.backfill_status != "complete"
        ),
        f"{domain.rejected_count} records are set aside": domain.rejected_count,
        f"{waiting} changes wait to be applied": waiting,
        f"no drain has queued its rows for {domain.connector}": not is_mirror
        and not facts["seeded"],
        f"{domain.outbox_depth} entries wait for {domain.connector}": domain.outbox_depth,
        f"{domain.dead_letter_count} entries are dead": domain.dead_letter_count,
        f"{domain.connector} is paused": domain.paused,
    }
    return [text for text, applies in lacks.items() if applies]


def _unverified(domain: DomainHealth, facts: Record) -> list[str]:
    """A target that cannot be read back is never reconciled, so that is asked of mirrors alone."""
    if domain.drift_count:
        return [f"the last reconcile found {domain.drift_count} rows adrift; run it again"]
    if domain.direction == "inbound" and not facts["reconciled_at"]:
        return ["it has not been reconciled; run memql sync reconcile"]
    return []


def _unproven(domain: DomainHealth, facts: Record) -> list[str]:
    if domain.direction == "outbound" and not facts["delivered"]:
        return [f"no change has reached {domain.connector} lately; make one"]
    return []


def _frozen(concept: Concept, facts: Record) -> _Finding:
    changed, reconciled = facts["changed_at"], facts["reconciled_at"]
    if changed and reconciled and changed > reconciled:
        return _Finding(False, "rows have changed since the last reconcile")
    last = f"the last change was at {changed:%Y-%m-%d %H:%M:%S %Z}" if changed else "it has no rows"
    return _Finding(None, f"{last}; only you can say that nobody writes in {concept.data_origin}")
