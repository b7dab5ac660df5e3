"""The rows of `v1:identity:user`, from which row authorization takes an owner's rank."""

from memql.language.actors import RANKS, Actor, system_actor
from memql.language.concepts import Concept
from memql.store import seeds
from memql.store.authorization import USER
from memql.store.store import Store
from memql.store.writes import Change, Stored, Write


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
