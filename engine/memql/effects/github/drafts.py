"""Creates a draft release, and publishes one. Each write is sent once, and then read back."""

import contextlib
import hashlib
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Final

from memql.effects.contract import Attempt, Finding, OutcomeUnknown, Permit, Receipt
from memql.effects.github.client import GitHub
from memql.effects.github.releases import Asset, Release, ReleaseEffect, Tag
from memql.effects.remote import after_writing
from memql.errors import Conflict, TooLarge, Unavailable
from memql.language.values import Payload

MAX_TITLE: Final = 255
MAX_TEXT: Final = 124_000
"""GitHub takes 125,000 characters, and the marker needs some."""
_MARKER: Final = re.compile(r"<!-- memql:[0-9a-f]{32} -->\s*\Z")


@dataclass(frozen=True, slots=True)
class Notes:
    """What a release says of itself."""

    title: str
    text: str = ""
    prerelease: bool = False

    def __post_init__(self) -> None:
        if len(self.title) > MAX_TITLE or len(self.text) > MAX_TEXT:
            message = f"a title has at most {MAX_TITLE} characters, and notes {MAX_TEXT:,}"
            raise TooLarge("release_notes_too_large", message)


class CreateDraft(ReleaseEffect):
    """The receipt is `{releaseId, url}`.

    GitHub allows any number of drafts for a tag, so ours is known by a comment in its text.
    That is made from `intent`, which stays the same however often this draft is asked for.
    """

    def __init__(self, github: GitHub, tag: Tag, notes: Notes, intent: str) -> None:
        super().__init__("createDraft", github, tag, "the draft", asdict(notes))
        self._notes = notes
        self._marker = f"<!-- memql:{hashlib.sha256(intent.encode()).hexdigest()[:32]} -->"
        self._existing: Release | None = None
        self._is_tagged = False

    async def observe(self) -> None:
        self._existing, is_taken = await self._search()
        if is_taken and not self._existing:
            message = f"another release has the tag {self.tag.name}; select that, or delete it"
            raise Conflict("release_exists", message)
        self._is_tagged = await self._has_tag()

    async def act(self, permit: Permit) -> Payload:
        if not self._is_tagged:
            await self._create_tag(permit)
        if self._existing:
            return _receipt(self._existing)
        body = f"{self._notes.text}\n\n{self._marker}"
        fields = {**_fields(self.tag, self._notes), "body": body, "draft": True}
        self._require_permit(permit)
        created = await self.github.write(Release, "POST", "releases", fields)
        with after_writing():
            return _receipt(await self._release(created.id))

    async def read_back(self, attempt: Attempt) -> Receipt | Finding:
        ours, _ = await self._search()
        return Receipt(_receipt(ours)) if ours else Finding.ABSENT

    async def _search(self) -> tuple[Release | None, bool]:
        """Ours, and whether any has the tag."""
        is_taken = False
        async for page in self.github.pages(list[Release], "releases"):
            for release in page:
                if (release.body or "").rstrip().endswith(self._marker):
                    return release, True
                is_taken |= release.tag_name == self.tag.name
        return None, is_taken

    async def _create_tag(self, permit: Permit) -> None:
        """A tag can be created only once, so looking settles both a lost reply and a race."""
        ref = {"ref": f"refs/tags/{self.tag.name}", "sha": self.tag.commit}
        self._require_permit(permit)
        try:
            await self.github.write(object, "POST", "git/refs", ref)
        except (OutcomeUnknown, Conflict) as error:
            if await self._has_tag():
                return
            if isinstance(error, Conflict):
                raise
            raise Unavailable("effect_failed", f"the tag {self.tag.name}: {error}") from None


class PromoteDraft(ReleaseEffect):
    """The receipt is `{releaseId, url}`.

    `assets` are the receipts of all its uploads. The bytes under an asset's id never change, so
    the same ids prove the same bytes without downloading them while the evidence ages.
    """

    def __init__(
        self, github: GitHub, release_id: int, tag: Tag, notes: Notes, assets: Sequence[Payload]
    ) -> None:
        self._reviewed = sorted(assets, key=lambda asset: asset["name"])
        arguments = {"releaseId": release_id, "assets": self._reviewed, **asdict(notes)}
        super().__init__("promoteDraft", github, tag, "publishing the release", arguments)
        self._release_id = release_id
        self._notes = notes

    async def observe(self) -> None:
        self._seen = await self._as_reviewed()

    async def act(self, permit: Permit) -> Payload:
        if not self._seen.draft:
            return _receipt(self._seen)
        # Everything is sent again: an edit since we looked is undone, and a draft that is
        # patched without its tag loses it.
        fields = {**_fields(self.tag, self._notes), "body": self._seen.body or "", "draft": False}
        self._require_permit(permit)
        await self.github.write(Release, "PATCH", f"releases/{self._release_id}", fields)
        with after_writing():
            release = await self._as_reviewed()
        if release.draft:
            raise OutcomeUnknown("GitHub still shows a draft")
        return _receipt(release)

    async def read_back(self, attempt: Attempt) -> Receipt | Finding:
        if (await self.github.get(Release, f"releases/{self._release_id}")).draft:
            return Finding.ABSENT
        with contextlib.suppress(Conflict):
            return Receipt(_receipt(await self._as_reviewed()))
        return Finding.UNKNOWN  # it is public, and not as reviewed: that is for a person

    async def _as_reviewed(self) -> Release:
        assets = sorted(await self._assets(self._release_id), key=lambda asset: asset.name)
        release, notes = await self._release(self._release_id), self._notes
        same = {
            "title": _plain(release.name) == _plain(notes.title),
            "notes": _plain(_MARKER.sub("", release.body or "")) == _plain(notes.text),
            "pre-release flag": release.prerelease == notes.prerelease,
            "assets": len(assets) == len(self._reviewed) and all(map(_is, assets, self._reviewed)),
        }
        if changed := [part for part, is_same in same.items() if not is_same]:
            message = (
                f"the release {self.tag.name} differs from what was reviewed in its "
                f"{' and '.join(changed)}; undo that on GitHub"
            )
            raise Conflict("release_changed", message)
        return release


def _fields(tag: Tag, notes: Notes) -> Payload:
    return {
        "tag_name": tag.name,
        "target_commitish": tag.commit,
        "name": notes.title,
        "prerelease": notes.prerelease,
    }


def _is(asset: Asset, receipt: Payload) -> bool:
    expected = (receipt["assetId"], receipt["name"], receipt["size"], "uploaded")
    digests = (None, f"sha256:{receipt['sha256']}")
    return (asset.id, asset.name, asset.size, asset.state) == expected and asset.digest in digests


def _plain(text: str | None) -> str:
    """Saving a draft in a browser changes its line ends."""
    return (text or "").replace("\r\n", "\n").strip()


def _receipt(release: Release) -> Payload:
    return {"releaseId": release.id, "url": release.html_url}
