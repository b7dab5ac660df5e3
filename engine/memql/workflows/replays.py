"""A recipe that outlives the call that chose it. An ordinary run replays it from its receipts."""

from collections.abc import Collection, Mapping
from typing import Self

import msgspec

from memql.errors import Conflict, Forbidden
from memql.language.actors import Actor
from memql.language.values import Payload
from memql.store import users
from memql.store.authorization import admit_call
from memql.store.programs import Loaded
from memql.store.store import Store
from memql.workflows.context import CurrentStep, current_step, lift_deadline
from memql.workflows.ports import Executor
from memql.workflows.scoped import Recipe


class PinnedRecipe(msgspec.Struct, frozen=True):
    """What an owner stores. Later edits to the bundle do not change it."""

    name: str
    program: str
    fingerprint: str
    actor: Actor

    @classmethod
    def of(cls, loaded: Loaded, name: str, operations: Collection[str], actor: Actor) -> Self:
        """Raises now whatever would keep the recipe from running later."""
        recipe = Recipe(loaded.program, name, operations)
        for construct in recipe.constructs:
            admit_call(construct, actor)
        return cls(name, loaded.digest, recipe.fingerprint, actor)

    async def run(self, store: Store, args: Payload, operations: Mapping[str, Executor]) -> None:
        loaded = await store.programs.load(self.program)
        recipe = Recipe(loaded.program, self.name, operations)
        # The core domains come with the engine, so an upgrade can change a pinned program.
        if recipe.fingerprint != self.fingerprint:
            message = f"this engine defines {self.name} otherwise than the one that began it"
            raise Conflict("definition_changed", f"{message}; start again")
        lift_deadline()
        await recipe.run(
            args, await users.as_of_now(store.db, self.actor), store.ambient, operations
        )


def replaying(actor: Actor) -> CurrentStep:
    """The step that called an owner's `advance` builtin, which is for triggered runs alone."""
    step = current_step.get()
    if step is None or not actor.internal:
        raise Forbidden("server_only", "only the engine's own runs carry a recipe forward")
    return step
