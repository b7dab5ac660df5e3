"""Writes seeds through their mutations: at each start, when edited, and for each new user."""

import asyncio
import dataclasses
import logging
from collections.abc import Iterable, Sequence

from memql.errors import MemqlError, Unavailable
from memql.language.actors import Actor, system_actor
from memql.language.concepts import Concept
from memql.language.constructs import Seed
from memql.language.scope import Scope
from memql.store.authorization import USER
from memql.store.mutations import mutation_write
from memql.store.relations import relation
from memql.store.store import Store
from memql.store.writes import Change, Stored

log = logging.getLogger(__name__)


async def plant(store: Store, seeds: Sequence[Seed]) -> None:
    shared = [seed for seed in seeds if not seed.per_user]
    await asyncio.gather(*(_write(store, seed, seed.id, system_actor("seed")) for seed in shared))
    if len(shared) < len(seeds):
        for user_id, payload in await store.db.pool.fetch(
            f"SELECT id, payload FROM {relation(USER)} WHERE NOT retired"
        ):
            await plant_for(store, seeds, Actor(user_id, payload["role"]))


async def plant_for(store: Store, seeds: Iterable[Seed], user: Actor) -> None:
    actor = dataclasses.replace(user, internal=True)
    await asyncio.gather(
        *(_write(store, seed, seed.id + user.user_id, actor) for seed in seeds if seed.per_user)
    )


async def _write(store: Store, seed: Seed, row_id: str, actor: Actor) -> None:
    mutation = store.program.mutations.get(seed.mutation)
    if mutation is None:  # the program has moved on
        return
    args = {**seed.arguments, seed.id_argument: row_id}
    if seed.per_user and "ownerUserId" in mutation.args.fields:
        args["ownerUserId"] = actor.user_id
    try:
        mutation.args.validate(args)
        write = mutation_write(mutation, Scope(args, actor, store.ambient), actor)
        merge = write.change

        def unless_same(concept: Concept, stored: Stored | None) -> Change | None:
            change = merge(concept, stored)
            return None if stored and change and change.payload == stored.payload else change

        write.change, write.provenance = unless_same, {"kind": "seed", "name": seed.name}
        await store.write(write)
    except Unavailable:
        raise
    except MemqlError as error:
        log.warning("the seed %s was not written: %s", seed.name, error)
