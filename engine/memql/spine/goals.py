"""Goals as their askers meet them. A goal's row never changes: its run's journal has the rest."""

from datetime import datetime
from typing import Final
from uuid import UUID

import msgspec

from memql.approvals.service import Approvals
from memql.effects.artifacts import catalog as artifacts
from memql.errors import Conflict, NotFound
from memql.language.actors import Actor
from memql.language.values import Payload, Value
from memql.models import budgets
from memql.spine.snapshot import Snapshot
from memql.store import limits
from memql.store.database import Database
from memql.store.listing import limit_of, uuid_of
from memql.store.sql import statements
from memql.store.store import Store
from memql.workflows import journal

SQL = statements(__file__)
APPROVAL: Final = "goal"
"""The kind of the approvals that a goal waits for."""
MAX_PROGRESS: Final = 500
PRUNE_BATCH: Final = 200


class Goal(msgspec.Struct):
    id: UUID
    run: UUID
    created_at: datetime
    user_id: str
    is_personal: bool
    """Whether a person asked for it. An automation's goal is the owners' to see and confirm."""
    statement: str
    input: Payload
    spine: Snapshot


async def of_run(db: Database, run: UUID) -> Goal | None:
    row = await db.pool.fetchrow(SQL["of_run"], run)
    return None if row is None else msgspec.convert(dict(row), Goal)


async def elapsed_ms(db: Database, goal: Goal) -> int:
    return int(await db.pool.fetchval(SQL["elapsed"], goal.run, APPROVAL, str(goal.id)))


async def any_kept(db: Database) -> bool:
    """Whether the installation has use for a planner."""
    return bool(await db.pool.fetchval(SQL["any_kept"]))


class Goals:
    """A goal's words and result are its asker's. An owner sees how each stands, and may stop it."""

    def __init__(self, store: Store, approvals: Approvals) -> None:
        self._store = store
        self._db = store.db
        self._approvals = approvals

    async def list(self, args: Payload, actor: Actor) -> Value:
        before = uuid_of(args["before"], _unknown()) if args.get("before") else None
        wanted = None, args.get("status"), before, limit_of(args)
        return [shown for _, shown in await self._db.pool.fetch(SQL["list"], *_who(actor), *wanted)]

    async def show(self, args: Payload, actor: Actor) -> Payload:
        wanted = uuid_of(args["goalId"], _unknown()), None, None, 1
        row = await self._db.pool.fetchrow(SQL["list"], *_who(actor), *wanted)
        goal = await of_run(self._db, UUID(row["shown"]["runId"])) if row else None
        if row is None or goal is None:
            raise _unknown()
        shown: Payload = row["shown"] | {"spine": goal.spine.shown()}
        async with self._db.pool.acquire() as connection:
            ceilings = await budgets.of_run(connection, goal.run)
            usage = await budgets.usage(connection, goal.run)
        shown["ceilings"] = ceilings and ceilings.shown()
        shown["usage"] = {
            "modelCalls": usage.model_calls,
            "tokens": usage.tokens,
            "cost": usage.cost,
            "wallClockMs": await elapsed_ms(self._db, goal),
        }
        if row["is_open"]:
            shown |= await self._db.pool.fetchval(SQL["content"], goal.run, MAX_PROGRESS)
        return shown

    async def cancel(self, args: Payload, actor: Actor) -> Value:
        shown = await self.show(args, actor)
        if not shown["readOnly"]:
            limits.admit_change("cancel a goal that may write", actor)
        reason = Conflict("run_cancelled", f"{actor.user_id} cancelled this goal")
        async with self._db.transaction() as connection:
            await journal.stop(connection, UUID(shown["runId"]), "cancelled", reason)
            await self._approvals.close(APPROVAL, shown["goalId"], connection)
        self._store.hints.send(journal.TOPIC)
        shown = await self.show(args, actor)
        if shown["status"] != "cancelled":
            raise Conflict("run_finished", f"the goal has already ended as {shown['status']}")
        return shown

    async def prune(self) -> None:
        """A goal, and its file, go when its run does."""
        for (goal_id,) in await self._db.pool.fetch(SQL["left_asking"], APPROVAL):
            await self._approvals.close(APPROVAL, goal_id)
        while True:
            async with self._db.transaction() as connection:
                pruned = await connection.fetch(SQL["prune"], PRUNE_BATCH)
                for (run,) in pruned:
                    await artifacts.let_go(connection, str(run))
            if len(pruned) < PRUNE_BATCH:
                return


def _who(actor: Actor) -> tuple[str, bool, tuple[str, ...] | None]:
    return actor.user_id, actor.is_cluster_owner, actor.domains


def _unknown() -> NotFound:
    return NotFound("goal_unknown", "you have no goal with that id; `memql goal list` has yours")
