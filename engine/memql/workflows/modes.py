"""`@mode`, across all replicas: whether a run may start beside others of its automation."""

from typing import Final
from uuid import UUID

from memql.errors import Conflict
from memql.language.constructs import Mode
from memql.store.sql import statements
from memql.store.store import Store
from memql.workflows import journal
from memql.workflows.runs import Run, Status

SQL = statements(__file__)
TOPIC: Final = "turns"
"""Hinted when a run that others may be queued behind has ended."""
SKIPPED: Final = "mode_skipped"
POLL_SECONDS: Final = 0.5


async def take_turn(store: Store, run: Run, mode: Mode) -> bool:
    """Waits while the run is queued. False means that it has been ended instead of started."""
    with store.hints.watch(TOPIC, journal.TOPIC) as changed:
        while (status := await _judge(store, run, mode)) == "queued":
            await changed.wait(POLL_SECONDS)
    return status == "running"


def skipped(name: str, mode: Mode) -> Conflict:
    return Conflict(SKIPPED, f"{name} is running already, and its @mode({mode.name}) has no room")


async def _judge(store: Store, run: Run, mode: Mode) -> Status | None:
    """Judges every new run of the automation, oldest first, so any replica's turn keeps order."""
    async with store.db.transaction() as connection:
        await connection.execute(SQL["lock"], run.name)
        before: dict[UUID, Status] = {
            row["id"]: row["status"] for row in await connection.fetch(SQL["unfinished"], run.name)
        }
        after = _verdicts(before, mode)
        for run_id, status in after.items():
            if status == "skipped":
                await journal.stop(connection, run_id, status, skipped(run.name, mode))
            elif status == "cancelled":
                error = Conflict(
                    "run_restarted", f"a newer run of {run.name} took this one's place"
                )
                await journal.stop(connection, run_id, status, error)
            elif status != before[run_id]:
                await connection.execute(SQL["admit"], run_id, status)
    if "cancelled" in after.values():
        store.hints.send(journal.TOPIC)
    return after.get(run.id)


def _verdicts(before: dict[UUID, Status], mode: Mode) -> dict[UUID, Status]:
    if mode.name == "restart":
        newest = next(reversed(before), None)
        return {run_id: "running" if run_id == newest else "cancelled" for run_id in before}
    seats, standing = (1, mode.max or 0) if mode.name == "queued" else (mode.max or 1, 0)
    seats -= sum(status == "running" for status in before.values())
    after = dict(before)
    for run_id, status in before.items():
        if status == "running":
            continue
        if seats > 0:
            after[run_id], seats = "running", seats - 1
        elif standing > 0 or status == "queued":
            after[run_id], standing = "queued", standing - 1
        else:
            after[run_id] = "skipped"
    return after
