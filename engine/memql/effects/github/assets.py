"""Puts a file on an existing draft, and downloads it again to compare. It never overwrites."""

import contextlib
import re
from collections.abc import AsyncIterable, Callable
from dataclasses import dataclass
from typing import Final

from yarl import URL

from memql.effects.artifacts.backend import Source
from memql.effects.artifacts.records import OCTETS, Content, checked
from memql.effects.contract import Attempt, Finding, OutcomeUnknown, Permit, Receipt
from memql.effects.github.client import GitHub
from memql.effects.github.releases import Asset, ReleaseEffect, Tag
from memql.effects.remote import SLOWEST_BYTES_PER_SECOND, after_writing
from memql.errors import Conflict, Invalid, TooLarge
from memql.language.values import Payload

MAX_BYTES: Final = (2 << 30) - 1
_KEPT_NAME: Final = re.compile(r"[-+\w]+(\.[-+\w]+)*", re.ASCII)
"""GitHub renames any other, after which it could not be found again."""


@dataclass(frozen=True, slots=True)
class File:
    name: str
    size: int
    sha256: str
    """In hex."""
    chunks: Callable[[], AsyncIterable[bytes]]
    media_type: str = OCTETS

    def __post_init__(self) -> None:
        if len(self.name) > 255 or not _KEPT_NAME.fullmatch(self.name):
            message = f"name {self.name[:255]!r} with letters, digits, - + _ and dots between them"
            raise Invalid("release_asset_invalid", message)
        if self.size < 1:
            raise Invalid("release_asset_invalid", f"{self.name} is empty, which GitHub refuses")
        if self.size > MAX_BYTES:
            raise TooLarge("release_asset_too_large", f"{self.name} must be under 2 GiB")


class UploadAsset(ReleaseEffect):
    """The receipt is `{releaseId, assetId, name, size, sha256}`."""

    def __init__(self, github: GitHub, release_id: int, tag: Tag, file: File) -> None:
        self._facts = {
            "releaseId": release_id,
            "name": file.name,
            "size": file.size,
            "sha256": file.sha256,
        }
        what, extra = f"the asset {file.name} of release", file.size / SLOWEST_BYTES_PER_SECOND
        super().__init__("uploadAsset", github, tag, what, self._facts, extra)
        self._release_id = release_id
        self._file = file
        self._upload_to: URL | None = None
        self._content = Content(file.name, file.size, file.sha256, file.media_type)

    async def observe(self) -> None:
        address = await self._draft_address()
        self._upload_to = None if await self._named() else address

    async def act(self, permit: Permit) -> Payload:
        if self._upload_to is None:
            return await self._compare()
        file = self._file
        message = f"the bytes of {file.name} are not those that were approved"
        corrupt = Conflict("release_asset_corrupt", message)
        self._require_permit(permit)
        try:
            with Source(checked(file.chunks(), self._content, corrupt)) as source:
                await self.github.upload(self._upload_to, file.media_type, file.size, source)
        except Conflict:
            if await self._named() is None:
                raise
            return await self._compare()  # someone took the name since we looked
        with after_writing(Conflict):  # another try is safe, since it compares first
            return await self._compare()

    async def read_back(self, attempt: Attempt) -> Receipt | Finding:
        """GitHub lets a name be taken once, so sending again can make no duplicate."""
        asset = await self._named()
        if asset is None:
            return Finding.REPEATABLE
        if asset.state != "uploaded":
            return Finding.ABSENT
        with contextlib.suppress(Conflict):  # which the next attempt reports
            return Receipt(await self._compare())
        return Finding.STOPPED

    async def _draft_address(self) -> URL:
        release = await self._release(self._release_id)
        if not release.draft:
            message = f"the release {self.tag.name} is already published; select a draft"
            raise Conflict("release_not_draft", message)
        return URL(release.upload_url.partition("{")[0]).with_query(name=self._file.name)

    async def _named(self) -> Asset | None:
        assets = await self._assets(self._release_id)
        return next((one for one in assets if one.name.lower() == self._file.name.lower()), None)

    async def _compare(self) -> Payload:
        file, asset = self._file, await self._named()
        if asset is None:
            raise OutcomeUnknown("GitHub does not list it")
        is_same = (asset.name, asset.state, asset.size) == (file.name, "uploaded", file.size)
        path = f"releases/assets/{asset.id}"
        if not (is_same and await self.github.serves(path, file.size, file.sha256)):
            how = "other" if asset.state == "uploaded" else "half-uploaded"
            message = (
                f"the release {self.tag.name} holds {how} bytes as {file.name}, which are never "
                "overwritten; delete that asset on GitHub, or use another name"
            )
            raise Conflict("release_asset_conflict", message)
        await self._draft_address()
        return {**self._facts, "assetId": asset.id}
