"""The ledger as an owner sees it, the resolving of what stays uncertain, and pruning."""

from datetime import timedelta

from memql.effects.ledger import topic
from memql.errors import Conflict, Invalid, NotFound
from memql.language.actors import Actor
from memql.language.values import Payload, Value
from memql.store.listing import limit_of, present
from memql.store.pruning import delete_in_batches
from memql.store.sql import statements
from memql.store.store import Store

SQL = statements(__file__)


class History:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._pool = store.db.pool

    async def list(self, args: Payload, actor: Actor) -> Value:
        limit = limit_of(args)
        rows = await self._pool.fetch(SQL["list"], args.get("status"), args.get("before"), limit)
        return [present(row) for row in rows]

    async def show(self, args: Payload, actor: Actor) -> Value:
        row = await self._pool.fetchrow(SQL["show"], args["effectId"])
        if row is None:
            raise NotFound("effect_unknown", "no effect has that id; `memql effect list` has them")
        return present(row)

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
        await delete_in_batches(self._store.db, SQL["prune_effects"], kept)
        await delete_in_batches(self._store.db, SQL["prune_calls"])
