"""Reconciles what MemQL pushes: reads each copy back, and sends again those that differ."""

from typing import Final

from memql.language.instants import nanoseconds
from memql.language.values import Payload, Value, equal
from memql.store import outbox
from memql.store.relations import relation
from memql.store.sql import statements
from memql.sync.contract import Change, Gone, NotServed, Ref, Rejected
from memql.sync.progress import Progress
from memql.sync.queue import Queue
from memql.sync.term import outward

SQL = statements(__file__)
BATCH: Final = 250


async def check_copies(job: Progress) -> None:
    term, concept = job.term, job.term.concepts[job.concept]
    if not job.gate.connector.can_get(concept.id):
        raise NotServed(f"{term.name} cannot read its copies of {concept.id} back")
    table, queue = relation(concept.id), Queue(term)
    while rows := await term.store.db.pool.fetch(
        SQL["settled_rows"].format(rows=table), term.name, concept.id, job.cursor or "", BATCH
    ):
        refs = [
            Ref(concept.id, r["id"], outward(concept, r["payload"]), r["remote_id"]) for r in rows
        ]
        copies = await job.fetch(refs)
        async with job.step() as transaction:
            ids = [ref.id for ref in refs]
            now = await transaction.connection.fetch(SQL["versions"].format(rows=table), ids)
            versions = {row["id"]: row["version"] for row in now}
            drifted = [
                (row["id"], row["version"], row["payload"])
                for row, ref, copy in zip(rows, refs, copies, strict=True)
                if versions[ref.id] == row["version"] and _has_drifted(job, ref, copy)
            ]
            job.counts.update(checked=len(rows), drift=len(drifted))
            if drifted and not job.dry_run:
                # Under the key that it has already seen, a careful target would change nothing.
                suffix = f"|heal-{job.id}"
                job.counts["applied"] += await queue.append_current(
                    transaction, concept.id, drifted, suffix
                )
            job.cursor = ids[-1]


def _has_drifted(job: Progress, ref: Ref, copy: Change) -> bool:
    if isinstance(copy, Ref):
        return False
    if isinstance(copy, Rejected):
        job.counts["rejected"] += 1
        job.differs(ref.id, "rejected", error=job.gate.redact(copy.message))
        return False
    if isinstance(copy, Gone):
        if missing := outbox.action(ref.known) == "upsert":
            job.differs(ref.id, "missing")
        return missing
    if fields := _differing(ref.known, copy.payload):
        job.differs(ref.id, "changed", fields)
    return bool(fields)


def _differing(ours: Payload, theirs: Payload) -> list[str]:
    return [name for name, value in theirs.items() if not _agree(ours.get(name), value)]


def _agree(ours: Value, theirs: Value) -> bool:
    """A target may write the same instant in its own way."""
    if equal(ours, theirs):
        return True
    instant = nanoseconds(ours)
    return instant is not None and instant == nanoseconds(theirs)
