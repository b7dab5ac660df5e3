"""The workers that an owner has added. A worker's token opens its capabilities and nothing else."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

from asyncpg import UniqueViolationError

from memql.errors import Conflict, Invalid, NotFound, Unauthenticated
from memql.language.actors import Actor
from memql.language.diagnostics import suggest
from memql.language.values import Payload, Value
from memql.store.keys import token_digest
from memql.store.listing import present
from memql.store.sql import statements
from memql.store.store import Store

SQL = statements(__file__)
NAME: Final = re.compile(r"[\w.-]{1,63}")
DIGEST: Final = re.compile(r"[0-9a-fA-F]{64}")


@dataclass(frozen=True, slots=True)
class Credential:
    name: str
    token: bytes
    """Its digest."""
    capabilities: Sequence[str]


class Registry:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._pool = store.db.pool

    async def add(self, args: Payload, actor: Actor) -> Value:
        """The caller makes the token and sends its digest, so that no journal can hold it."""
        name, capabilities, digest = args["name"], args["capabilities"], args["tokenSha256"]
        if not NAME.fullmatch(name):
            message = "name must be 1 to 63 letters, digits or any of _ . -"
            raise Invalid("argument_invalid", message, field="name")
        if not DIGEST.fullmatch(digest):
            message = "tokenSha256 must be 64 hexadecimal digits"
            raise Invalid("argument_invalid", message, field="tokenSha256")
        declared = [c.name for c in self._store.program.capabilities.values() if c.origin != "core"]
        for capability in capabilities:
            if capability not in declared:
                message = f"no bundle declares a capability {capability[:200]}"
                raise NotFound("capability_unknown", message + suggest(capability, declared))
        try:
            await self._pool.execute(SQL["add"], name, bytes.fromhex(digest), capabilities)
        except UniqueViolationError:
            raise Conflict(
                "token_in_use", "another worker has that token; make a new one"
            ) from None
        await self._store.audit("worker_added", actor, "", name, {"capabilities": capabilities})
        return {"name": name, "capabilities": capabilities}

    async def list(self, args: Payload, actor: Actor) -> Value:
        return [present(row) for row in await self._pool.fetch(SQL["list"])]

    async def remove(self, args: Payload, actor: Actor) -> Value:
        if not await self._pool.fetchval(SQL["remove"], args["name"]):
            raise NotFound("worker_unknown", "no worker has that name; see `memql worker list`")
        await self._store.audit("worker_removed", actor, "", args["name"], {})
        return {"name": args["name"]}

    async def authenticate(self, token: str) -> Credential:
        digest = token_digest(token)
        row = await self._pool.fetchrow(SQL["authenticate"], digest)
        if row is None:
            message = "no worker has that token; set MEMQL_WORKER_TOKEN from `memql worker add`"
            raise Unauthenticated("unauthenticated", message)
        return Credential(**row)

    async def is_served(self, capability: str, worker: str | None) -> bool:
        return bool(await self._pool.fetchval(SQL["is_served"], capability, worker))
