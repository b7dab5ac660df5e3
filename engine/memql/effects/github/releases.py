"""What the release effects share: reading a tag, a release and its assets."""

import re
from dataclasses import dataclass
from typing import Final

import msgspec

from memql.effects.github.client import GitHub
from memql.effects.github.writes import GitHubEffect
from memql.errors import Conflict, Invalid, NotFound
from memql.language.values import Payload

MAX_HOPS: Final = 8
"""From a tag to its commit, through annotated tags."""
_TAG: Final = re.compile(r"(?!.*(\.\.|\.lock(/|$)|[./]$))\w[-+.@\w]*(/\w[-+.@\w]*)*", re.ASCII)
_COMMIT: Final = re.compile(r"[0-9a-f]{40}")


class Release(msgspec.Struct):
    id: int
    tag_name: str
    name: str | None
    draft: bool
    prerelease: bool
    html_url: str
    upload_url: str
    body: str | None = None


class Asset(msgspec.Struct):
    id: int
    name: str
    size: int
    state: str
    digest: str | None = None


class _Object(msgspec.Struct):
    type: str
    sha: str


class _Pointer(msgspec.Struct):
    object: _Object


@dataclass(frozen=True, slots=True)
class Tag:
    """A tag, and the commit that was approved for it."""

    name: str
    commit: str

    def __post_init__(self) -> None:
        if len(self.name) > 200 or not _TAG.fullmatch(self.name):
            raise Invalid("release_tag_invalid", f"{self.name[:200]!r} is no name for a tag")
        if not _COMMIT.fullmatch(self.commit):
            raise Invalid("release_commit_invalid", "give the commit as all 40 of its hex digits")


class ReleaseEffect(GitHubEffect):
    def __init__(
        self, verb: str, github: GitHub, tag: Tag, what: str, arguments: Payload, extra: float = 0
    ) -> None:
        arguments = {"tag": tag.name, "commit": tag.commit, **arguments}
        super().__init__(verb, github, f"{what} {tag.name}", arguments, extra)
        self.tag = tag

    async def _has_tag(self) -> bool:
        """Raises if it is there and has moved."""
        try:
            found = (await self.github.get(_Pointer, f"git/ref/tags/{self.tag.name}")).object
        except NotFound:
            return False
        for _ in range(MAX_HOPS):
            if found.type == "tag":
                found = (await self.github.get(_Pointer, f"git/tags/{found.sha}")).object
        if (found.type, found.sha) != ("commit", self.tag.commit):
            message = (
                f"the tag {self.tag.name} is at {found.sha[:12]}, not at the approved commit "
                f"{self.tag.commit[:12]}; move it back, or release under another tag"
            )
            raise Conflict("release_tag_moved", message)
        return True

    async def _release(self, release_id: int) -> Release:
        """Raises unless it is for our tag, and that is at our commit."""
        try:
            release = await self.github.get(Release, f"releases/{release_id}")
        except NotFound:
            message = (
                f"{self.github.access.repository} has no release {release_id}; "
                "only a credential that may push can see a draft"
            )
            raise NotFound("release_not_found", message) from None
        if release.tag_name != self.tag.name:
            message = f"release {release_id} is not for the tag {self.tag.name}; select another"
            raise Conflict("release_tag_mismatch", message)
        if not await self._has_tag():
            message = f"there is no tag {self.tag.name}; push it, at {self.tag.commit[:12]}"
            raise Conflict("release_tag_missing", message)
        return release

    async def _assets(self, release_id: int) -> list[Asset]:
        pages = self.github.pages(list[Asset], f"releases/{release_id}/assets")
        return [asset async for page in pages for asset in page]
