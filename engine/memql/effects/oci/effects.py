"""Pushing an image by its digest, and then naming it with a tag."""

import asyncio
import re
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path
from typing import Final

from memql.effects.contract import Attempt, Effect, Finding, OutcomeUnknown, Permit, Receipt
from memql.effects.oci.archive import Blob, Image
from memql.effects.oci.documents import DIGEST_PATTERN
from memql.effects.oci.repository import Repository, digest_of
from memql.effects.oci.settings import Registry
from memql.effects.remote import SLOWEST_BYTES_PER_SECOND, after_writing
from memql.errors import Conflict, Invalid
from memql.language.values import Payload

SECONDS_PER_BLOB: Final = 1


class Push(Effect):
    """The receipt is `{reference, digest, mediaType, platforms, size}`. It sets no tag."""

    def __init__(self, registry: Registry, repository: str, image: Image, archive: Path) -> None:
        self._repository = Repository(registry, repository)
        self._image = image
        self._archive = archive
        reference = f"{self._repository.reference}@{image.digest}"
        size = sum(blob.member.size for blob in (*image.blobs, *image.manifests))
        transfer = size / SLOWEST_BYTES_PER_SECOND + len(image.blobs) * SECONDS_PER_BLOB
        super().__init__(
            capability="integration.oci.push",
            side_effect="write",
            arguments={"reference": reference},
            target=f"the push of {reference}",
            seconds=2 * registry.seconds + transfer,
        )
        self._receipt: Payload = {
            "reference": reference,
            "digest": image.digest,
            "mediaType": image.media_type,
            "platforms": list(image.platforms),
            "size": size,
        }

    async def observe(self) -> None:
        await self._repository.log_in()

    async def act(self, permit: Permit) -> Payload:
        observed = permit.evidence

        async def require_evidence() -> None:
            nonlocal observed
            observed = await observed.renewed()
            observed.require(permit.attempt.effect_id)

        for blob in self._image.blobs:
            if not await self._repository.has_blob(blob):
                await require_evidence()
                await self._repository.put_blob(blob, partial(self._chunks, blob))
        for manifest in self._image.manifests:
            body = b"".join([chunk async for chunk in self._chunks(manifest)])
            await require_evidence()
            await self._repository.put_manifest(manifest.digest, manifest.media_type, body)
        with after_writing():
            if lacking := await self._lacking():
                raise OutcomeUnknown(f"the registry does not give back the bytes of {lacking}")
        return self._receipt

    async def read_back(self, attempt: Attempt) -> Receipt | Finding:
        """Everything is addressed by its digest, so sending it again can make no duplicate."""
        return Finding.REPEATABLE if await self._lacking() else Receipt(self._receipt)

    async def _lacking(self) -> str | None:
        """Downloads and hashes it all. Gives the first digest that is missing or wrong."""
        for manifest in reversed(self._image.manifests):
            if await self._repository.digest_of(manifest.digest) != manifest.digest:
                return manifest.digest
        for blob in self._image.blobs:
            if not await self._repository.serves_blob(blob):
                return blob.digest
        return None

    async def _chunks(self, blob: Blob) -> AsyncIterator[bytes]:
        with self._archive.open("rb") as file:
            pieces = blob.member.pieces(file)
            while piece := await asyncio.to_thread(next, pieces, b""):
                yield piece


class Tag(Effect):
    """The receipt is `{reference, tag, digest}`. A tag that names another image is left alone."""

    def __init__(self, registry: Registry, repository: str, digest: str, tag: str) -> None:
        if not (
            re.fullmatch(r"\w[\w.-]{0,127}", tag, re.ASCII) and re.match(DIGEST_PATTERN, digest)
        ):
            message = f"{tag[:130]!r} is no tag; use up to 128 letters, digits, dots, - and _"
            raise Invalid("oci_tag_invalid", message)
        self._repository = Repository(registry, repository)
        self._digest = digest
        self._tag = tag
        self._reference = f"{self._repository.reference}:{tag}"
        super().__init__(
            capability="integration.oci.tag",
            side_effect="write",
            arguments={"reference": self._reference, "tag": tag, "digest": digest},
            target=f"the tag {self._reference}",
            seconds=2 * registry.seconds,
        )

    async def observe(self) -> None:
        await self._repository.log_in()
        with self._repository.remote.reading():
            await self._is_set()

    async def act(self, permit: Permit) -> Payload:
        with self._repository.remote.reading():
            found = await self._repository.manifest(self._digest)
            if found is None or digest_of(found[1]) != self._digest:
                message = f"{self._repository.reference} lacks {self._digest}; push it first"
                raise Conflict("oci_image_missing", message)
            if await self._is_set():  # last, since a registry has no conditional write
                return self.arguments
        permit.evidence.require(permit.attempt.effect_id)
        await self._repository.put_manifest(self._tag, *found)
        with after_writing():
            if not await self._is_set():
                raise OutcomeUnknown("the registry does not show it")
        return self.arguments

    async def read_back(self, attempt: Attempt) -> Receipt | Finding:
        """Setting a tag to one digest twice is setting it once, and each attempt looks first."""
        found = await self._repository.digest_of(self._tag)
        return Receipt(self.arguments) if found == self._digest else Finding.REPEATABLE

    async def _is_set(self) -> bool:
        found = await self._repository.digest_of(self._tag)
        if found not in (None, self._digest):
            message = f"{self._reference} already names {found}, and is never moved; use a new tag"
            raise Conflict("oci_tag_moved", message)
        return found is not None
