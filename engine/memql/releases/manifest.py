"""A candidate's manifest: everything that will be published, where to, and by which recipe."""

from collections.abc import Iterator
from decimal import Decimal

import msgspec

from memql.effects import github
from memql.effects.artifacts.records import Artifact
from memql.effects.artifacts.store import Artifacts
from memql.effects.oci.effects import Tag
from memql.language.values import Payload
from memql.releases.destinations import Destination


class Part(msgspec.Struct, rename="camel"):
    pass


class File(Part):
    artifact_id: str
    run_id: str
    path: str
    size: int
    sha256: str


class Image(Part):
    destination: str
    digest: str
    platforms: list[str]
    tags: list[str]
    archive: File

    def tagging(self, destination: Destination, tag: str) -> Tag:
        """Raises if no registry would take the tag."""
        assert destination.registry
        return Tag(destination.registry, destination.registry.repository, self.digest, tag)


class Asset(Part):
    name: str
    file: File

    def to_upload(self, artifacts: Artifacts, artifact: Artifact) -> github.File:
        size, sha256, media_type = self.file.size, self.file.sha256, artifact.media_type
        return github.File(self.name, size, sha256, lambda: artifacts.read(artifact), media_type)


class Draft(Part):
    destination: str
    tag: str
    commit: str
    title: str
    notes: str
    prerelease: bool
    draft_id: int | None
    """An existing draft to fill. Without it, one is created."""
    promote: bool
    assets: list[Asset]

    def described(self) -> tuple[github.Tag, github.Notes]:
        """Raises if GitHub would not take either."""
        notes = github.Notes(self.title, self.notes, self.prerelease)
        return github.Tag(self.tag, self.commit), notes


class Manifest(Part):
    version: str
    recipe: Payload
    runs: list[Payload]
    destinations: dict[str, Payload]
    images: list[Image]
    drafts: list[Draft]

    def as_json(self) -> Payload:
        return dict(msgspec.to_builtins(self, builtin_types=(Decimal,)))

    def files(self) -> list[File]:
        """Each once, though it may go to several places."""
        assets = (asset.file for draft in self.drafts for asset in draft.assets)
        files = (*(image.archive for image in self.images), *assets)
        return list({file.artifact_id: file for file in files}.values())

    def steps(self) -> Iterator[str]:
        """The writes that publish it. Each is the key of a receipt."""
        for image in self.images:
            yield step("image", image.destination)
            yield from (step("tag", image.destination, tag) for tag in image.tags)
        for draft in self.drafts:
            if draft.draft_id is None:
                yield step("draft", draft.destination)
            yield from (step("asset", draft.destination, asset.name) for asset in draft.assets)
            if draft.promote:
                yield step("promotion", draft.destination)


def step(*words: str) -> str:
    return " ".join(words)
