"""The writes of an assembled release, as operations of its recipe. Each passes the gates first."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Final, TypeVar

from memql.effects.contract import Attempt, Effect, Receipt
from memql.effects.github import CreateDraft, PromoteDraft, UploadAsset
from memql.effects.ledger import Ledger
from memql.effects.oci import archive
from memql.effects.oci.effects import Push
from memql.effects.oci.repository import Repository
from memql.errors import Conflict, Invalid
from memql.language.actors import Actor
from memql.language.values import Payload, Value
from memql.releases.destinations import Place
from memql.releases.gates import Gated, Gates
from memql.releases.manifest import Asset, Draft, Image, step
from memql.workflows.ports import Executor
from memql.workflows.substeps import Substeps

Target = TypeVar("Target", Image, Draft)

PUBLISHING: Final = (
    *("releaseCheck", "releasePushImage", "releaseTagImage"),
    *("releaseCreateDraft", "releaseUploadAsset", "releasePromoteDraft"),
)


class Publishing:
    """One replay's. A write that has its receipt is answered from that."""

    def __init__(self, ledger: Ledger, gates: Gates, journal: Substeps) -> None:
        self._journal = journal
        self._ledger = ledger
        self._gates = gates
        self._candidate = candidate = gates.candidate
        self._manifest, self._receipts = candidate.manifest, candidate.receipts
        self._is_verified = False

    @property
    def operations(self) -> dict[str, Executor]:
        served = (self._check, self._push, self._tag, self._create, self._upload, self._promote)
        return dict(zip(PUBLISHING, served, strict=True))

    async def _check(self, args: Payload, actor: Actor) -> Value:
        """So that one destination's refusal can come before another's write. It is no evidence."""
        for image in self._manifest.images:
            if not image.tags and step("image", image.destination) not in self._receipts:
                registry = self._registry(image)
                await Repository(registry, registry.repository).log_in()
            for tag in image.tags:
                if step("tag", image.destination, tag) not in self._receipts:
                    await (await self._tagging(image, tag)).observe()
        for draft in self._manifest.drafts:
            if self._is_undrafted(draft):
                await (await self._creating(draft)).observe()
            elif missing := self._missing_assets(draft):
                await (await self._uploading(draft, missing[0])).observe()
        return None

    async def _push(self, args: Payload, actor: Actor) -> Value:
        image, artifacts = _target(self._manifest.images, args), self._gates.artifacts
        async with contextlib.AsyncExitStack() as copies:

            async def pushing() -> Effect:
                artifact = await artifacts.get(image.archive.artifact_id)
                path = await copies.enter_async_context(artifacts.private_copy(artifact))
                verified = await asyncio.to_thread(archive.verify, path)
                registry = self._registry(image)
                return Push(registry, registry.repository, verified, path)

            return await self._write(actor, pushing, "image", image.destination)

    async def _tag(self, args: Payload, actor: Actor) -> Value:
        image, tag = _target(self._manifest.images, args), args["tag"]
        return await self._write(
            actor, partial(self._tagging, image, tag), "tag", image.destination, tag
        )

    async def _create(self, args: Payload, actor: Actor) -> Value:
        draft = _target(self._manifest.drafts, args)
        if draft.draft_id is not None:
            return {"releaseId": draft.draft_id}
        return await self._write(actor, partial(self._creating, draft), "draft", draft.destination)

    async def _upload(self, args: Payload, actor: Actor) -> Value:
        draft, name = _target(self._manifest.drafts, args), args["name"]
        for asset in draft.assets:
            if asset.name == name:
                uploading = partial(self._uploading, draft, asset)
                return await self._write(actor, uploading, "asset", draft.destination, name)
        raise _unlisted(step("asset", draft.destination, name))

    async def _promote(self, args: Payload, actor: Actor) -> Value:
        draft = _target(self._manifest.drafts, args)
        promoting = partial(self._promoting, draft)
        return await self._write(actor, promoting, "promotion", draft.destination)

    async def _write(
        self, actor: Actor, build: Callable[[], Awaitable[Effect]], kind: str, *place: str
    ) -> Value:
        name, destination = step(kind, *place), place[0]
        if name in self._receipts:
            return self._receipts[name]
        if name not in self._manifest.steps():
            raise _unlisted(name)
        await self._gates.admit(destination)
        if not self._is_verified:
            await self._gates.verify_bytes()
            self._is_verified = True
        effect = Gated(await build(), self._gates, destination)
        receipt = await self._ledger.carry_out(f"{self._candidate.reference}/{name}", effect, actor)
        if receipt is None:  # an operator resolved it, and later steps need what it made
            found = await effect.read_back(Attempt("", 0))
            if not isinstance(found, Receipt):
                message = f"{effect.target} was resolved as done, but it is not there"
                raise Conflict("release_receipt_missing", message)
            receipt = found.result
        # As a step, it also shows the runner that the run is getting somewhere.
        record = partial(self._gates.candidates.record, self._candidate, name, receipt)
        await self._journal.once(name, name, record)
        return receipt

    async def _tagging(self, image: Image, tag: str) -> Effect:
        return image.tagging(self._gates.destination(image.destination), tag)

    async def _creating(self, draft: Draft) -> Effect:
        github = self._gates.destination(draft.destination).client
        return CreateDraft(github, *draft.described(), self._candidate.reference)

    async def _uploading(self, draft: Draft, asset: Asset) -> Effect:
        github, artifacts = self._gates.destination(draft.destination).client, self._gates.artifacts
        file = asset.to_upload(artifacts, await artifacts.get(asset.file.artifact_id))
        return UploadAsset(github, self._release_id(draft), draft.described()[0], file)

    async def _promoting(self, draft: Draft) -> Effect:
        if missing := self._missing_assets(draft):
            message = f"upload {missing[0].name} before the draft is promoted"
            raise Conflict("release_out_of_order", message)
        github = self._gates.destination(draft.destination).client
        uploads = [self._receipts[step("asset", draft.destination, a.name)] for a in draft.assets]
        return PromoteDraft(github, self._release_id(draft), *draft.described(), uploads)

    def _registry(self, image: Image) -> Place:
        registry = self._gates.destination(image.destination).registry
        assert registry
        return registry

    def _is_undrafted(self, draft: Draft) -> bool:
        return draft.draft_id is None and step("draft", draft.destination) not in self._receipts

    def _missing_assets(self, draft: Draft) -> list[Asset]:
        done = self._receipts
        return [a for a in draft.assets if step("asset", draft.destination, a.name) not in done]

    def _release_id(self, draft: Draft) -> int:
        if self._is_undrafted(draft):
            raise Conflict("release_out_of_order", f"create the draft of {draft.destination} first")
        return draft.draft_id or int(self._receipts[step("draft", draft.destination)]["releaseId"])


def _target(targets: Iterable[Target], args: Payload) -> Target:
    for target in targets:
        if target.destination == args["destination"]:
            return target
    raise _unlisted(f"such write to {args['destination']}")


def _unlisted(what: str) -> Invalid:
    return Invalid("release_step_unknown", f"the manifest has no {what[:200]}")
