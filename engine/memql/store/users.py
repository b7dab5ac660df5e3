"""The rows of `v1:identity:user`, from which row authorization takes an owner's rank."""

from dataclasses import replace
from datetime import timedelta

from memql.errors import Forbidden
from memql.language.actors import RANKS, Actor, system_actor
from memql.language.concepts import Concept
from memql.store import seeds
from memql.store.authorization import USER
from memql.store.database import Database
from memql.store.sql import statements
from memql.store.store import Store
from memql.store.writes import Change, Stored, Write

SQL = statements(__file__)


async def register(store: Store, user: Actor, *, may_demote: bool = False) -> None:
    """A user with several keys ranks as the highest, so a lesser key exposes none of their rows."""

    def change(_: Concept, stored: Stored | None) -> Change | None:
        before = stored.payload if stored else {}
        payload = before | ({"primaryEmail": user.email} if user.email else {})
        if may_demote or user.rank > RANKS.get(before.get("role", ""), 0):
            payload["role"] = user.role
        return None if payload == before else Change(payload)

    write = Write(USER, user.user_id, system_actor("identity"), change, {"kind": "engine"})
    row = await store.write(write)
    if row and row.version == 1:
        await seeds.plant_for(store, store.program.seeds, user)


async def sign_in(store: Store, user: Actor, lasts: timedelta) -> None:
    """A token gives its user's role as it is now, and vouches for their work for a while."""
    await register(store, user, may_demote=True)
    await store.db.pool.execute(SQL["sign_in"], user.identity_id, lasts)


async def as_of_now(db: Database, actor: Actor) -> Actor:
    """For work that goes on after its request: a revoked key ends it, and a demotion limits it."""
    found = await db.pool.fetch(SQL["standing"], actor.identity_id, actor.user_id)
    has_lapsed, role = found[0]
    if has_lapsed:
        message = f"{actor.user_id} began this with a key now revoked, or has not signed in lately"
        raise Forbidden("key_revoked", message)
    return replace(actor, role=role) if role and RANKS[role] < actor.rank else actor
