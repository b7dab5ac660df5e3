"""From a recipe's choices to a manifest. Commits, sizes and digests are read here, never given."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Final

from pydantic import Field, ValidationError

from memql.effects.artifacts.store import Artifacts
from memql.effects.oci import archive
from memql.errors import Conflict, Invalid, NotFound
from memql.language.values import Payload, without_nulls
from memql.pipelines.records import Run
from memql.pipelines.runs import Runs
from memql.releases.destinations import Destination, ReleaseSettings
from memql.releases.manifest import Asset, Draft, File, Image, Manifest
from memql.resources.base import Model, field_problems
from memql.store.listing import uuid_of

MOST: Final = 64
"""Of images, of drafts, of an image's tags and of a draft's assets."""


class ImageChoice(Model):
    destination: str
    artifact_id: str
    tags: list[str] = Field(default=[], max_length=MOST)


class AssetChoice(Model):
    artifact_id: str
    name: str | None = None


class DraftChoice(Model):
    destination: str
    run_id: str
    """The run whose commit the tag names."""
    tag: str | None = None
    title: str | None = None
    notes: str | None = None
    prerelease: bool | None = None
    draft_id: int | None = Field(default=None, gt=0)
    promote: bool = True
    assets: list[AssetChoice] = Field(default=[], max_length=MOST)


class Choice(Model):
    version: str = Field(pattern=r"^[!-~]{1,128}$")
    images: list[ImageChoice] = Field(default=[], max_length=MOST)
    drafts: list[DraftChoice] = Field(default=[], max_length=MOST)


async def find_run(runs: Runs, args: Payload) -> Payload:
    """What a recipe may know of a run. One that cannot be released is refused."""
    run = await _named_run(runs, args.get("runId"), args.get("pipeline"))
    if not (run.finished_at and run.conclusion == "success" and run.plan):
        state = f"ended in {run.conclusion}" if run.finished_at else "has not finished"
        raise Conflict("release_run_unsuccessful", f"the run {run.id} {state}")
    if run.plan.mode != "full":
        message = f"the run {run.id} covered only what changed; release a full run, as for a push"
        raise Conflict("release_run_partial", message)
    return {
        "id": str(run.id),
        "pipeline": run.pipeline,
        "event": run.trigger.event,
        "commit": run.trigger.sha,
        "branch": run.trigger.branch,
        "tag": run.trigger.tag,
        "artifacts": [
            {"id": one.id, "step": record.step.key, "path": one.path, "size": one.size}
            for record in run.steps
            if record.outcome and record.outcome.is_pass
            for one in record.outcome.artifacts
        ],
    }


async def _named_run(runs: Runs, run_id: str | None, pipeline: str | None) -> Run:
    if (run_id is None) == (pipeline is None):
        raise Invalid("argument_invalid", "give either a runId or a pipeline")
    if pipeline is not None:
        if run := await runs.last_success(pipeline):
            return run
        message = f"no Pipeline named {pipeline[:100]!r} has a successful full run"
        raise NotFound("release_run_missing", message)
    malformed = Invalid("argument_invalid", "a run's id is a UUID", field="runId")
    return await runs.get(uuid_of(run_id or "", malformed))


class Assembly:
    def __init__(
        self, artifacts: Artifacts, settings: ReleaseSettings, runs: Iterable[Payload]
    ) -> None:
        """`runs` are those that `find_run` has given the recipe. Nothing else can be chosen."""
        self._artifacts = artifacts
        self._settings = settings
        self._found = {run["id"]: run for run in runs}
        self._used: dict[str, Payload] = {}
        self._destinations: dict[str, Payload] = {}

    async def manifest(self, args: Payload, recipe: Payload) -> Manifest:
        try:
            choice = Choice.model_validate(without_nulls(args))
        except ValidationError as error:
            problems = "; ".join(map(str, field_problems(error)))
            raise Invalid("argument_invalid", f"assembleCandidate: {problems}") from None
        drafts = [await self._draft(each, choice.version) for each in choice.drafts]
        images = [await self._image(each) for each in choice.images]
        runs = [self._used[pipeline] for pipeline in sorted(self._used)]
        manifest = Manifest(choice.version, recipe, runs, self._destinations, images, drafts)
        steps = Counter(each.lower() for each in manifest.steps())
        if not steps:
            raise Invalid("release_empty", "it would publish nothing; name a destination")
        if twice := [each for each, count in steps.items() if count > 1]:
            raise Invalid("release_duplicate", f"it has the {twice[0]} twice; rename or drop one")
        return manifest

    async def _image(self, choice: ImageChoice) -> Image:
        destination = self._claim(choice.destination, "registry")
        file = await self._file(choice.artifact_id)
        async with self._artifacts.private_copy(
            await self._artifacts.get(file.artifact_id)
        ) as path:
            found = await asyncio.to_thread(archive.verify, path)
        image = Image(choice.destination, found.digest, list(found.platforms), choice.tags, file)
        for tag in image.tags:
            image.tagging(destination, tag)
        return image

    async def _draft(self, choice: DraftChoice, version: str) -> Draft:
        self._claim(choice.destination, "github")
        commit = self._use(choice.run_id)["commit"]
        if commit is None:
            message = f"the run {choice.run_id} has no commit to tag; give its Pipeline a source"
            raise Invalid("release_commit_invalid", message)
        draft = Draft(
            destination=choice.destination,
            tag=choice.tag or version,
            commit=commit,
            title=choice.title or version,
            notes=choice.notes or "",
            prerelease=bool(choice.prerelease),
            draft_id=choice.draft_id,
            promote=choice.promote,
            assets=[await self._asset(each) for each in choice.assets],
        )
        draft.described()
        return draft

    async def _asset(self, choice: AssetChoice) -> Asset:
        file = await self._file(choice.artifact_id)
        artifact = await self._artifacts.get(file.artifact_id)
        asset = Asset(choice.name or PurePosixPath(file.path).name, file)
        asset.to_upload(self._artifacts, artifact)
        await self._artifacts.verify(artifact)
        return asset

    async def _file(self, artifact_id: str) -> File:
        for run in self._found.values():
            if any(each["id"] == artifact_id for each in run["artifacts"]):
                self._use(run["id"])
                found = await self._artifacts.get(artifact_id)
                return File(artifact_id, run["id"], found.path, found.size, found.sha256)
        raise _foreign(f"the artifact {artifact_id[:100]}")

    def _use(self, run_id: str) -> Payload:
        if run_id not in self._found:
            raise _foreign(f"the run {run_id[:100]}")
        run = {name: value for name, value in self._found[run_id].items() if name != "artifacts"}
        if self._used.setdefault(run["pipeline"], run) != run:
            message = f"it mixes two runs of {run['pipeline']}; take everything from one"
            raise Invalid("release_runs_mixed", message)
        return run

    def _claim(self, name: str, kind: str) -> Destination:
        if name in self._destinations:
            raise Invalid("release_duplicate", f"it names {name} twice; a destination takes one")
        destination = self._settings.destination(name, kind)
        self._destinations[name] = destination.address
        return destination


def _foreign(what: str) -> Invalid:
    return Invalid("release_input_foreign", f"{what} did not come from findRun in this recipe")
