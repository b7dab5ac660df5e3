"""What must hold before each write of a release, whatever its recipe does."""

from dataclasses import dataclass, fields, replace

from memql.approvals.service import Approvals
from memql.effects.artifacts import pins
from memql.effects.artifacts.store import Artifacts
from memql.effects.contract import Attempt, Effect, Finding, Permit, Receipt
from memql.errors import Conflict, Forbidden
from memql.language.actors import RANKS, Actor
from memql.language.values import Value
from memql.releases.candidates import Candidate, Candidates
from memql.releases.destinations import Destination, ReleaseSettings
from memql.store import users


@dataclass(frozen=True)
class Gates:
    candidates: Candidates
    approvals: Approvals
    artifacts: Artifacts
    settings: ReleaseSettings
    candidate: Candidate

    async def admit(self, name: str) -> Destination:
        """Quick, and reads only the database, so it is part of every attempt's evidence."""
        candidate, db = self.candidate, self.artifacts.db
        await self.require_open()
        approvals = await self.approvals.require(candidate.subject)
        destination = self.destination(name)
        needed = destination.approver_role
        if all(RANKS[each.decided_role or ""] < RANKS[needed] for each in approvals):
            message = f"{name} takes only what someone with the role {needed} has approved"
            raise Forbidden("approval_required", message)
        require_releaser(await users.as_of_now(db, candidate.recipe.actor))
        async with db.pool.acquire() as connection:
            for file in candidate.manifest.files():
                await pins.require(connection, candidate.reference, file.artifact_id)
        return destination

    def destination(self, name: str) -> Destination:
        approved = self.candidate.manifest.destinations[name]
        destination = self.settings.destination(name, approved["kind"])
        if destination.address != approved:
            message = f"{name} is not set as it was approved; restore it, or create a new release"
            raise Conflict("destination_changed", message)
        return destination

    async def require_open(self) -> None:
        if await self.candidates.status(self.candidate.id) != "open":
            raise Conflict("release_ended", "the release was retired, or has ended elsewhere")

    async def verify_bytes(self) -> None:
        """Slow, so it comes before the checks that age."""
        for file in self.candidate.manifest.files():
            stored = await self.artifacts.get(file.artifact_id)
            await self.artifacts.verify(replace(stored, size=file.size, sha256=file.sha256))


class Gated(Effect):
    """Another effect, with the gates among the checks that the ledger times."""

    def __init__(self, effect: Effect, gates: Gates, destination: str) -> None:
        super().__init__(**{each.name: getattr(effect, each.name) for each in fields(Effect)})
        self._effect = effect
        self._gates = gates
        self._destination = destination

    async def observe(self) -> None:
        await self._gates.admit(self._destination)
        await self._effect.observe()

    async def act(self, permit: Permit) -> Value:
        # The intent is durable by now, so a retirement has either seen it or is seen here.
        await self._gates.require_open()
        return await self._effect.act(permit)

    async def read_back(self, attempt: Attempt) -> Receipt | Finding:
        return await self._effect.read_back(attempt)


def require_releaser(actor: Actor) -> None:
    """An installed automation may start a release too: a person still has to approve it."""
    if not (actor.internal or actor.holds("execute", "deployment")):
        raise Forbidden("role_required", "a release needs the role admin, developer or owner")
