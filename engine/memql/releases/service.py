"""Releases as people use them, and the builtin through which a run carries one forward.

A recipe first runs in its caller's request, as far as `assembleCandidate`, so a bad input is
refused there and then. From that point a run replays it, and only such a replay can publish.
"""

import logging
from functools import partial
from typing import Final

from memql.approvals.service import AWAIT, Approvals
from memql.approvals.subjects import Pending
from memql.effects.artifacts.store import Artifacts
from memql.effects.ledger import Ledger
from memql.errors import Conflict, Invalid, MemqlError, NotFound
from memql.language.actors import RANKS, Actor
from memql.language.values import Payload, Value, text, without_nulls
from memql.pipelines.runs import Runs
from memql.releases.assembly import Assembly, find_run
from memql.releases.candidates import KIND, Candidate, Candidates
from memql.releases.destinations import ReleaseSettings
from memql.releases.gates import Gates, require_releaser
from memql.releases.publishing import PUBLISHING, Publishing
from memql.settings import read_settings
from memql.store.sql import statements
from memql.store.store import Store
from memql.workflows.interpreter import Halt
from memql.workflows.journal import interrupts
from memql.workflows.ports import Executor
from memql.workflows.replays import PinnedRecipe, replaying
from memql.workflows.runs import Failure
from memql.workflows.substeps import Substeps

SQL = statements(__file__)
DEFAULT_RECIPE: Final = "platform.releases.publishRun"
FIND_RUN: Final = "releaseFindRun"
ASSEMBLE: Final = "releaseAssemble"
OPERATIONS: Final = (FIND_RUN, ASSEMBLE, AWAIT, *PUBLISHING)
SHORTEST_ID: Final = 8

log = logging.getLogger(__name__)


class _Assembled(Halt):
    """Ends a recipe's first pass."""


class Releases:
    def __init__(
        self, store: Store, approvals: Approvals, artifacts: Artifacts, ledger: Ledger
    ) -> None:
        self._store = store
        self._approvals = approvals
        self._artifacts = artifacts
        self._ledger = ledger
        self._settings = read_settings(ReleaseSettings)
        self._runs = Runs(store.db, store.hints)
        self._candidates = Candidates(store, approvals)
        self.builtins = {
            "releasesCreate": self._create,
            "releasesShow": self._show,
            "releasesRetry": self._retry,
            "releasesRetire": self._retire,
            "releasesAdvance": self._advance,
        }

    async def _create(self, args: Payload, actor: Actor) -> Value:
        require_releaser(actor)
        name = args.get("recipe") or DEFAULT_RECIPE
        recipe = PinnedRecipe.of(self._store.programs.current, name, OPERATIONS, actor)
        inputs = without_nulls(args.get("inputs") or {})
        lookups: Payload = {}

        async def assemble(choice: Payload, _: Actor) -> Value:
            assembly = Assembly(self._artifacts, self._settings, lookups.values())
            covered = {"name": name, "digest": recipe.fingerprint, "inputs": inputs}
            manifest = await assembly.manifest(choice, covered)
            candidate = Candidate(manifest.as_json(), actor.user_id, recipe, lookups, {})
            await self._candidates.add(candidate)
            raise _Assembled("release_assembled", "a run goes on from here", release=candidate.id)

        async def too_early(_: Payload, __: Actor) -> Value:
            raise _unassembled()

        operations: dict[str, Executor] = dict.fromkeys(OPERATIONS, too_early)
        operations |= {FIND_RUN: partial(self._find_run, lookups), ASSEMBLE: assemble}
        try:
            await recipe.run(self._store, inputs, operations)
        except _Assembled as assembled:
            return await self._show({"releaseId": assembled.details["release"]}, actor)
        raise _unassembled()

    async def _show(self, args: Payload, actor: Actor) -> Payload:
        require_releaser(actor)
        start = args["releaseId"].removeprefix("sha256:")
        found = await self._store.db.pool.fetch(SQL["show"], start)
        if len(start) < SHORTEST_ID or len(found) != 1:
            message = f"give {SHORTEST_ID} or more digits of one id from `memql release list`"
            raise NotFound("release_unknown", message)
        return dict(found[0]["shown"])

    async def _retry(self, args: Payload, actor: Actor) -> Value:
        await self._candidates.reopen((await self._show(args, actor))["id"], actor)
        return await self._show(args, actor)

    async def _retire(self, args: Payload, actor: Actor) -> Value:
        release_id = (await self._show(args, actor))["id"]
        await self._candidates.retire(release_id)
        await self._store.audit("release_retired", actor, "v1:platform:release", release_id, {})
        return await self._show(args, actor)

    async def _advance(self, args: Payload, actor: Actor) -> Value:
        """Anything may set it off, at any time: the gates decide what comes of that."""
        release_id, step = args["releaseId"], replaying(actor)
        try:
            if candidate := await self._candidates.take(release_id, step.run):
                await self._replay(candidate, step.substeps)
        except Pending:
            if await self._candidates.status(release_id) == "retired":  # just as it asked
                await self._approvals.close(KIND, release_id)
        except MemqlError as error:
            if interrupts(error):
                raise
            status = "rejected" if error.code == "approval_rejected" else "failed"
            log.warning("release %s %s: %s", release_id[:12], status, error)
            await self._candidates.end(release_id, status, Failure.of(error))
        return None

    async def _replay(self, candidate: Candidate, journal: Substeps) -> None:
        async def assembled(_: Payload, __: Actor) -> Value:
            places = candidate.manifest.destinations.values()
            role = max((place["approverRole"] for place in places), key=RANKS.__getitem__)
            facts = {"id": candidate.id, "createdBy": candidate.created_by, "approverRole": role}
            return candidate.content | facts

        gates = Gates(self._candidates, self._approvals, self._artifacts, self._settings, candidate)
        operations: dict[str, Executor] = {
            FIND_RUN: partial(self._find_run, candidate.lookups),
            ASSEMBLE: assembled,
            AWAIT: self._approvals.operation(lambda: candidate.subject),
            **Publishing(self._ledger, gates, journal).operations,
        }
        await candidate.recipe.run(self._store, candidate.manifest.recipe["inputs"], operations)
        if left := [step for step in candidate.manifest.steps() if step not in candidate.receipts]:
            raise Conflict("release_incomplete", f"its recipe ended without: {', '.join(left)}")
        await self._candidates.end(candidate.id, "published")

    async def _find_run(self, lookups: Payload, args: Payload, actor: Actor) -> Value:
        key = text(args)
        if key not in lookups:
            lookups[key] = await find_run(self._runs, args)
        return lookups[key]


def _unassembled() -> Invalid:
    return Invalid("release_unassembled", "its recipe must call assembleCandidate before all else")
