"""Lists, shows, cancels and prunes runs."""

from datetime import timedelta
from typing import Final
from uuid import UUID

import msgspec

from memql.errors import Conflict, Invalid, NotFound
from memql.language.actors import Actor
from memql.language.values import Payload, Value
from memql.store.database import Database
from memql.store.events import is_about_row
from memql.store.listing import limit_of, present, uuid_of
from memql.store.pruning import delete_in_batches
from memql.store.sql import statements
from memql.workflows import preconditions
from memql.workflows.journal import Journal
from memql.workflows.ports import is_author
from memql.workflows.runs import Failure, Run

SQL = statements(__file__)
MAX_STEPS_SHOWN: Final = 10_000
PRUNE_BATCH: Final = 500


class History:
    """A user reaches their own runs, and an owner every run.

    The journal holds rows that even an owner may not read, so it shows their ids or their number.
    """

    def __init__(self, db: Database, journal: Journal) -> None:
        self._db = db
        self._journal = journal

    async def list(self, args: Payload, actor: Actor) -> Value:
        rows = await self._db.pool.fetch(
            SQL["list"],
            None if actor.is_cluster_owner else actor.user_id,
            args.get("name"),
            args.get("status"),
            _run_id(args["before"]) if args.get("before") else None,
            limit_of(args),
        )
        return [_summary(msgspec.convert(dict(row), Run)) for row in rows]

    async def show(self, args: Payload, actor: Actor) -> Value:
        run = await self._find(args, actor)
        shows_values = run.actor.internal or run.actor.user_id == actor.user_id
        # No client can call an action, and its reply may hold far more than the body gives out.
        shows_replies = shows_values and is_author(actor)
        steps = []
        for row in await self._db.pool.fetch(SQL["steps"], run.id, MAX_STEPS_SHOWN):
            step = present(row)
            if row["kind"] == "automation":
                step["run"] = str(run.child_id(row["key"]))
            if row["error"]:
                step["error"] = _error(msgspec.convert(row["error"], Failure))
            if row["status"] == "running" and run.finished_at:
                step["status"] = "cancelled"
            if not (shows_replies if row["kind"] == "action" else shows_values):
                step.pop("result", None)
            steps.append(step)
        shown = _summary(run) | {"program": run.program, "steps": steps}
        if shows_values:
            shown["result"] = run.result
        if run.event and run.trigger == "event" and not is_about_row(run.event):
            shown["payload"] = payload = dict(run.event["payload"])
            if run.event["topic"] == preconditions.TOPIC:
                payload.pop("triggerPayload", None)  # a whole row, or another user's arguments
        return shown

    async def cancel(self, args: Payload, actor: Actor) -> Value:
        run = await self._find(args, actor)
        reason = Conflict("run_cancelled", f"{actor.user_id} cancelled this run")
        await self._journal.stop(run.id, "cancelled", reason)
        run = await self._find(args, actor)
        if run.status != "cancelled":
            raise Conflict("run_finished", f"the run has already ended as {run.status}")
        return _summary(run)

    async def prune(self, age: timedelta) -> None:
        await delete_in_batches(self._db, SQL["prune"], age, batch=PRUNE_BATCH)

    async def _find(self, args: Payload, actor: Actor) -> Run:
        run = await self._journal.run(_run_id(args["runId"]))
        if run is None or not (actor.is_cluster_owner or run.actor.user_id == actor.user_id):
            raise NotFound("run_unknown", "no run has that id; `memql run list` shows them")
        return run


def _run_id(text: str) -> UUID:
    message = "that is not a run's id; `memql run list` shows them"
    return uuid_of(text, Invalid("run_unknown", message))


def _summary(run: Run) -> Payload:
    event = run.event or {}
    summary = {
        "id": str(run.id),
        "name": run.name,
        "kind": run.kind,
        "status": "queued" if run.status == "pending" else run.status,
        "trigger": run.trigger,
        "topic": event.get("topic") or None,
        "rowId": _row_of(event),
        "tick": event["timestamp"] if run.trigger == "schedule" else None,
        "parent": str(run.ancestors[-1]) if run.ancestors else None,
        "actor": run.actor.user_id,
        "role": run.role,
        "startedAt": run.started_at,
        "finishedAt": run.finished_at,
        "error": run.error and _error(run.error),
    }
    return present(summary)


def _row_of(event: Payload) -> Value:
    """An erasure leaves an event no payload."""
    return event["payload"].get("id") if event and is_about_row(event) else None


def _error(failure: Failure) -> Payload:
    return {**failure.details, "code": failure.code, "message": failure.message}
