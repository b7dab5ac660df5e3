"""API keys. Only a digest is stored, which is enough for a key that is long and random."""

import hashlib
import hmac
import secrets
import time
from typing import Final

from pydantic import ValidationError

from memql.errors import Forbidden, Invalid, NotFound
from memql.language.actors import Actor
from memql.language.diagnostics import Refusal, suggest
from memql.language.values import Payload
from memql.resources.api_key import Declarations, Grant, could_be_key
from memql.resources.base import field_problems
from memql.resources.refusals import refusal
from memql.store import limits, users
from memql.store.authorization import USER
from memql.store.database import Database
from memql.store.hints import notify
from memql.store.sql import statements
from memql.store.store import Store

SQL = statements(__file__)
TOPIC: Final = "keys"
PREFIX: Final = "mql_"
TRUSTED_SECONDS: Final = 1.0
"""How long another replica may go on accepting a revoked key, should it miss the hint."""
OWNER: Final = Actor("owner", "owner", identity_id="owner")


def new_key() -> str:
    return PREFIX + secrets.token_urlsafe(32)


async def declare(db: Database, declared: Declarations) -> dict[str, str | Refusal]:
    """Makes these the only declared keys that work. Gives each one's id, or why it has none.

    A key whose text or grant changes is revoked and stored anew, so that nothing which it left
    running, such as a user's own automation, keeps the authority that it had.
    """
    wanted = {name: _columns(grant, text) for name, (grant, text) in declared.keys.items()}
    outcomes: dict[str, str | Refusal] = dict(declared.refusals)
    async with db.transaction() as connection:
        await connection.execute(SQL["lock"])
        outdated = []
        for key_id, name, *columns in await connection.fetch(SQL["declared"]):
            if wanted.get(name) == tuple(columns):
                outcomes[name] = key_id
            else:
                outdated.append(key_id)
        if outdated:
            await connection.execute(SQL["withdraw"], outdated)
            await notify(connection, TOPIC)
        for name in wanted.keys() - outcomes.keys():
            key_id = await connection.fetchval(SQL["create"], _new_id(), name, *wanted[name])
            message = (
                "this key was revoked, or made by `memql key create`; put a new one in the Secret"
            )
            outcomes[name] = key_id or refusal("key_used", message)
    return outcomes


class Keys:
    def __init__(self, store: Store, owner_key: str | None) -> None:
        """The first owner's key is never stored: changing the setting is what revokes it."""
        self._store = store
        self._owner = token_digest(owner_key.strip()) if owner_key and owner_key.strip() else None
        self._trusted: dict[bytes, tuple[Actor, float]] = {}
        self._registered: set[str] = set()

    async def authenticate(self, key: str) -> Actor | None:
        digest = token_digest(key)
        if self._owner and hmac.compare_digest(digest, self._owner):
            return OWNER
        trusted, now = self._trusted, time.monotonic()
        if (known := trusted.get(digest)) and now < known[1]:
            return known[0]
        row = could_be_key(key) and await self._store.db.pool.fetchrow(SQL["find"], digest)
        if not row:
            return None
        key_id, declared_by, user, role, read_only, domains = row
        if declared_by and key_id not in self._registered:  # the operator writes no rows
            await users.register(self._store, Actor(user, role))
            self._registered.add(key_id)
        actor = Actor(user, role, key_id, read_only=read_only, domains=domains and tuple(domains))
        trusted[digest] = actor, now + TRUSTED_SECONDS
        return actor

    async def create(self, args: Payload, actor: Actor) -> Payload:
        _require_owner(actor)
        grant = self._grant(args)
        key, key_id, shown = new_key(), _new_id(), grant.model_dump()
        await users.register(self._store, Actor(grant.user, grant.role))
        detail = {"keyId": key_id, **grant.model_dump(exclude={"user"}, exclude_defaults=True)}
        await self._store.audit("key_created", actor, USER, grant.user, detail)
        await self._store.db.pool.execute(SQL["create"], key_id, None, *_columns(grant, key))
        return {"id": key_id, **shown, "key": key}

    async def list(self, actor: Actor) -> list[Payload]:
        _require_owner(actor)
        return [dict(row) for row in await self._store.db.pool.fetch(SQL["list"], None)]

    async def revoke(self, key_id: str, actor: Actor) -> Payload:
        _require_owner(actor)
        pool = self._store.db.pool
        if not (key_id.isalnum() and await pool.fetchval(SQL["revoke"], key_id)):
            raise NotFound("key_unknown", "no key has that id; `memql key list` shows them")
        self._trusted = {}
        self._store.hints.send(TOPIC)
        [row] = await pool.fetch(SQL["list"], key_id)
        await self._store.audit("key_revoked", actor, USER, row["user"], {"keyId": key_id})
        return dict(row)

    async def follow(self) -> None:
        """Forgets what it trusted when any replica revokes a key."""
        with self._store.hints.watch(TOPIC) as revoked:
            while True:
                await revoked.wait(60)
                self._trusted = {}

    def _grant(self, args: Payload) -> Grant:
        try:
            grant = Grant.model_validate(args)
        except ValidationError as error:
            problem = field_problems(error)[0]
            field = str(problem.path[0]) if problem.path else ""
            raise Invalid("argument_invalid", str(problem), field=field) from None
        known = self._store.programs.current.source.domains.keys() | {
            concept.domain for concept in self._store.program.concepts.values()
        }
        for domain in grant.domains or ():
            if domain not in known:
                message = f"the program has no domain {domain}{suggest(domain, known)}"
                raise Invalid("argument_invalid", message, field="domains")
        return grant


def _columns(grant: Grant, key: str) -> tuple[object, ...]:
    domains = grant.domains and sorted(set(grant.domains))
    return token_digest(key), grant.user, grant.role, grant.read_only, domains


def token_digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="surrogateescape")).digest()


def _new_id() -> str:
    return secrets.token_hex(6)


def _require_owner(actor: Actor) -> None:
    if not actor.is_cluster_owner:
        raise Forbidden("role_required", "only an owner manages keys")
    limits.require_unlimited(actor, "managing keys")
