"""What an artifact is: who produced it, what they say it holds, and its receipt."""

import asyncio
import hashlib
import mimetypes
import re
from collections.abc import AsyncGenerator, AsyncIterable
from dataclasses import dataclass
from datetime import datetime
from typing import BinaryIO, Final, Literal, Self

from memql.errors import Invalid, MemqlError, TooLarge
from memql.language.values import Payload, encode_json, format_instant

MAX_BYTES: Final = 2 << 30
MAX_PATH_BYTES: Final = 1024
CHUNK_BYTES: Final = 1 << 20
OCTETS: Final = "application/octet-stream"


@dataclass(frozen=True, slots=True)
class Producer:
    """One attempt at one step. With a path, it is an artifact's identity."""

    owner: str
    run: str
    step: str
    attempt: int = 1

    def id_of(self, path: str) -> str:
        identity = encode_json([self.owner, self.run, self.step, self.attempt, path])
        return hashlib.sha256(identity).hexdigest()[:32]


@dataclass(frozen=True, slots=True)
class Content:
    """Stated before the first byte is sent, and then held against the bytes."""

    path: str
    size: int
    sha256: str
    media_type: str = OCTETS
    is_private: bool = False
    """Keeps the bytes from the cluster's owners too."""

    def __post_init__(self) -> None:
        climbs = {"", ".", ".."} & set(re.split(r"[/\\]", self.path))
        has_controls = re.search(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", self.path)
        if climbs or has_controls or len(self.path.encode()) > MAX_PATH_BYTES:
            raise Invalid(
                "artifact_path_invalid",
                f"{self.path[:200]!r} cannot name an artifact; give a relative path of at most "
                f"{MAX_PATH_BYTES} bytes, with no `.`, `..` or control character",
            )
        if not re.fullmatch(r"[0-9a-f]{64}", self.sha256):
            message = "sha256 must be 64 lower-case hexadecimal digits"
            raise Invalid("argument_invalid", message, field="sha256")
        if not re.fullmatch(r"[\w.+-]{1,127}/[\w.+-]{1,127}", self.media_type, re.ASCII):
            message = "a media type looks like text/plain"
            raise Invalid("argument_invalid", message, field="mediaType")
        if not 0 <= self.size <= MAX_BYTES:
            message = f"{self.path} is over {MAX_BYTES >> 30} GiB, the most for one artifact"
            raise TooLarge("artifact_too_large", message)

    @classmethod
    async def of(cls, path: str, file: BinaryIO, media_type: str | None = None) -> Self:
        media_type = media_type or _media_type(path)
        cls(path, file.seek(0, 2), "0" * 64, media_type)  # refuses before the slow part
        size, digest = 0, hashlib.sha256()
        async for chunk in chunks_of(file):
            size += len(chunk)
            digest.update(chunk)
        return cls(path, size, digest.hexdigest(), media_type)


@dataclass(frozen=True, slots=True)
class Artifact:
    id: str
    owner: str
    run: str
    step: str
    attempt: int
    path: str
    media_type: str
    size: int
    sha256: str
    is_private: bool
    status: Literal["reserved", "ready", "retired"]
    created_at: datetime

    @property
    def content(self) -> Content:
        return Content(self.path, self.size, self.sha256, self.media_type, self.is_private)

    def shown(self) -> Payload:
        plain = ("id", "owner", "run", "step", "attempt", "path", "size", "sha256", "status")
        return {
            **{name: getattr(self, name) for name in plain},
            "mediaType": self.media_type,
            "createdAt": format_instant(self.created_at),
        }


async def chunks_of(file: BinaryIO) -> AsyncGenerator[bytes, None]:
    """From the start of the file."""
    file.seek(0)
    while chunk := await asyncio.to_thread(file.read, CHUNK_BYTES):
        yield chunk


async def checked(
    chunks: AsyncIterable[bytes], content: Content, otherwise: MemqlError
) -> AsyncGenerator[bytes, None]:
    """Holds the last chunk back until the digest is known, so wrong bytes never arrive whole."""
    size, digest, held = 0, hashlib.sha256(), b""
    async for chunk in chunks:
        size += len(chunk)
        if size > content.size:
            raise otherwise
        digest.update(chunk)
        if chunk and held:
            yield held
        held = chunk or held
    if (size, digest.hexdigest()) != (content.size, content.sha256):
        raise otherwise
    if held:
        yield held


def _media_type(path: str) -> str:
    """From Python's own table, not the machine's: a retry elsewhere must come to the same."""
    media_type, encoding = mimetypes.MimeTypes().guess_type(f"/{path}")
    return media_type if media_type and not encoding else OCTETS
