"""Approvals as a person meets them: see what waits, read what it covers, and decide."""

from typing import Final

import asyncpg

from memql.approvals.subjects import Status
from memql.errors import Conflict, Forbidden, Invalid, NotFound
from memql.language.actors import Actor
from memql.language.values import Payload, Value, decode_json
from memql.store import events
from memql.store.listing import limit_of
from memql.store.reads import Reads
from memql.store.sql import statements
from memql.store.store import Store, audit_write
from memql.store.writer import Transaction
from memql.workflows.context import require_person

SQL = statements(__file__)
CONCEPT: Final = "v1:platform:approval"
MAX_NOTE: Final = 2000


class Decisions:
    def __init__(self, store: Store, reads: Reads) -> None:
        self._store = store
        self._reads = reads
        self._pool = store.db.pool

    async def list(self, args: Payload, actor: Actor) -> Value:
        limit = limit_of(args)
        wanted = args.get("status"), args.get("kind"), args.get("subject")
        listed: list[Payload] = []
        before = args.get("before")
        while len(listed) < limit:
            rows = await self._pool.fetch(SQL["list"], *_who(actor), *wanted, before, limit)
            listed += [row["shown"] for row in rows if await self._may_read(row, actor)]
            if len(rows) < limit:
                break
            before = rows[-1]["shown"]["id"]
        return listed[:limit]

    async def show(self, args: Payload, actor: Actor) -> Value:
        row = await self._pool.fetchrow(SQL["show"], *_who(actor), args["approvalId"])
        if row is None or not await self._may_read(row, actor):
            message = "you have no approval with that id; `memql approval list` has yours"
            raise NotFound("approval_unknown", message)
        return row["shown"] | ({"content": decode_json(row["content"])} if row["content"] else {})

    async def approve(self, args: Payload, actor: Actor) -> Value:
        return await self._decide("approved", args, actor)

    async def reject(self, args: Payload, actor: Actor) -> Value:
        return await self._decide("rejected", args, actor)

    async def _decide(self, status: Status, args: Payload, actor: Actor) -> Value:
        """Deciding the same way twice is harmless, so a lost reply can be sent again."""
        require_person(actor, "decide an approval")
        approval_id, note = args["approvalId"], args.get("note") or None
        if note and len(note) > MAX_NOTE:
            raise Invalid("argument_invalid", f"a note holds {MAX_NOTE} characters", field="note")
        approval = await self.show(args, actor)
        _admit(approval, actor)

        async def record(transaction: Transaction) -> None:
            connection = transaction.connection
            decided = await connection.fetchval(
                SQL["decide"], approval_id, status, actor.user_id, actor.role, note
            )
            if decided:
                name, program = f"approval.{approval['kind']}.decided", transaction.loaded.program
                await events.announce(connection, program, name, decided, actor.user_id)
                detail = {key: approval[key] for key in ("kind", "subject", "name", "digest")}
                await transaction.write(
                    [audit_write(f"approval_{status}", actor, CONCEPT, approval_id, detail)]
                )
                transaction.topics |= {events.TOPIC, topic(approval_id)}

        await self._store.transact(record)
        approval = await self.show(args, actor)
        if approval["status"] != status:
            message = f"it has already been {approval['status']}, and that stands"
            raise Conflict("approval_decided", message)
        return approval

    async def _may_read(self, approval: asyncpg.Record, actor: Actor) -> bool:
        """Being named as a reviewer opens no row that its own rules keep closed."""
        if approval["concept"] is None:
            return True
        try:
            await self._reads.row(approval["concept"], approval["row_id"], actor)
        except (NotFound, Forbidden):
            return False
        return True


def topic(approval_id: str) -> str:
    return f"approval {approval_id}"


def _who(actor: Actor) -> tuple[str, str, tuple[str, ...] | None]:
    return actor.user_id, actor.role, actor.domains


def _admit(approval: Payload, actor: Actor) -> None:
    """The table's constraint holds the same; this says why."""
    users = approval.get("users")
    if actor.role not in approval["roles"]:
        cause = f"it needs the role {' or '.join(approval['roles'])}"
    elif users and actor.user_id not in users:
        cause = f"only {' or '.join(users)} may"
    elif actor.user_id == approval["requestedBy"] and not approval["allowRequester"]:
        cause = "you asked for it, so someone else must"
    else:
        return
    raise Forbidden("approval_not_yours", f"you cannot decide this approval: {cause}")
