"""The ledger as an owner sees it, the resolving of what stays uncertain, and pruning."""

from datetime import datetime, timedelta
from typing import Final

import asyncpg

from memql.effects.ledger import topic
from memql.errors import Conflict, Invalid, NotFound
from memql.language.actors import Actor
from memql.language.values import Payload, Value, format_instant
from memql.store.sql import statements
from memql.store.store import Store

SQL = statements(__file__)
MAX_LISTED: Final = 1000
PRUNE_BATCH: Final = 1000


class History:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._pool = store.db.pool

    async def list(self, args: Payload, actor: Actor) -> Value:
        limit = min(max(int(args.get("limit") or 50), 1), MAX_LISTED)
        rows = await self._pool.fetch(SQL["list"], args.get("status"), args.get("before"), limit)
        return [shown(row) for row in rows]

    async def show(self, args: Payload, actor: Actor) -> Value:
        row = await self._pool.fetchrow(SQL["show"], args["effectId"])
        if row is None:
            raise NotFound("effect_unknown", "no effect has that id; `memql effect list` has them")
        return shown(row)

    async def resolve(self, args: Payload, actor: Actor) -> Value:
        effect_id, result = args["effectId"], args.get("result")
        status = "succeeded" if args["happened"] else "failed"
        if result is not None and status == "failed":
            raise Invalid("argument_invalid", "what did not happen has no result", field="result")
        resolved = await self._pool.fetchval(
            SQL["resolve"], effect_id, status, result, actor.user_id
        )
        effect = await self.show(args, actor)
        if not resolved:
            message = f"only an uncertain effect can be resolved; its status is {effect['status']}"
            raise Conflict("effect_not_uncertain", message)
        self._store.hints.send(topic(effect_id))
        await self._store.audit("effect_resolved", actor, "", effect_id, {"status": status})
        return effect

    async def count_uncertain(self) -> int:
        return int(await self._pool.fetchval(SQL["count_uncertain"]))

    async def prune(self, kept: timedelta) -> None:
        while await self._pool.fetchval(SQL["prune_effects"], PRUNE_BATCH, kept) == PRUNE_BATCH:
            pass
        while await self._pool.fetchval(SQL["prune_calls"], PRUNE_BATCH) == PRUNE_BATCH:
            pass


def shown(row: asyncpg.Record) -> Payload:
    return {
        name: format_instant(value) if isinstance(value, datetime) else value
        for name, value in row.items()
        if value is not None
    }
