"""API keys. Only a digest is stored, which is enough for a key with 256 random bits."""

import hashlib
import hmac
import re
import secrets
import time
from typing import Final

from memql.errors import Forbidden, Invalid, NotFound
from memql.language.actors import RANKS, Actor
from memql.language.values import Payload, Value
from memql.store import users
from memql.store.authorization import USER
from memql.store.sql import statements
from memql.store.store import Store

SQL = statements(__file__)
TOPIC: Final = "keys"
PREFIX: Final = "mql_"
TRUSTED_SECONDS: Final = 1.0
"""How long another replica may go on accepting a revoked key, should it miss the hint."""
USER_ID: Final = re.compile(r"[\w.@+|-]{1,200}")
OWNER: Final = Actor("owner", "owner", identity_id="owner")


def new_key() -> str:
    return PREFIX + secrets.token_urlsafe(32)


class Keys:
    def __init__(self, store: Store, owner_key: str | None) -> None:
        """The first owner's key is never stored: changing the setting is what revokes it."""
        self._store = store
        self._owner = _digest(owner_key.strip()) if owner_key and owner_key.strip() else None
        self._trusted: dict[bytes, tuple[Actor, float]] = {}

    async def authenticate(self, key: str) -> Actor | None:
        digest = _digest(key)
        if self._owner and hmac.compare_digest(digest, self._owner):
            return OWNER
        if not key.startswith(PREFIX):
            return None
        trusted, now = self._trusted, time.monotonic()
        if (known := trusted.get(digest)) and now < known[1]:
            return known[0]
        row = await self._store.db.pool.fetchrow(SQL["find"], digest)
        if row is None:
            return None
        actor = Actor(row["user_id"], row["role"], identity_id=row["id"])
        trusted[digest] = actor, now + TRUSTED_SECONDS
        return actor

    async def create(self, user: Value, role: Value, actor: Actor) -> Payload:
        _require_owner(actor)
        if not isinstance(user, str) or not USER_ID.fullmatch(user):
            message = "user must be 1 to 200 letters, digits or any of _ . @ + | -"
            raise Invalid("argument_invalid", message, field="user")
        if not isinstance(role, str) or role not in RANKS:
            message = f"role must be one of {', '.join(RANKS)}"
            raise Invalid("argument_invalid", message, field="role")
        key, key_id = new_key(), secrets.token_hex(6)
        await users.register(self._store, Actor(user, role))
        await self._store.audit("key_created", actor, USER, user, {"keyId": key_id, "role": role})
        await self._store.db.pool.execute(SQL["create"], key_id, _digest(key), user, role)
        return {"id": key_id, "user": user, "role": role, "key": key}

    async def list(self, actor: Actor) -> list[Payload]:
        _require_owner(actor)
        return [dict(row) for row in await self._store.db.pool.fetch(SQL["list"])]

    async def revoke(self, key_id: str, actor: Actor) -> Payload:
        _require_owner(actor)
        row = key_id.isalnum() and await self._store.db.pool.fetchrow(SQL["revoke"], key_id)
        if not row:
            raise NotFound("key_unknown", "no key has that id; `memql key list` shows them")
        self._trusted = {}
        self._store.hints.send(TOPIC)
        await self._store.audit("key_revoked", actor, USER, row["user"], {"keyId": key_id})
        return dict(row)

    async def follow(self) -> None:
        """Forgets what it trusted when any replica revokes a key."""
        with self._store.hints.watch(TOPIC) as revoked:
            while True:
                await revoked.wait(60)
                self._trusted = {}


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="surrogateescape")).digest()


def _require_owner(actor: Actor) -> None:
    if not actor.is_cluster_owner:
        raise Forbidden("role_required", "only an owner manages keys")
