"""Verifies an OCI image archive, within bounds, and says what a registry must be sent."""

import hashlib
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Final, TypeVar

from memql.effects.oci import documents, tar
from memql.effects.oci.documents import Config, Descriptor, Index, Layout, Manifest
from memql.effects.oci.tar import Member, invalid, too_large

T = TypeVar("T")

MAX_BYTES: Final = 2 << 30
MAX_UNPACKED_BYTES: Final = 8 << 30
MAX_EXPANSION: Final = 100
ALWAYS_UNPACKED_BYTES: Final = 512 << 20
"""However small the archive. Real layers expand about threefold, and a bomb a thousandfold."""
MAX_MANIFESTS: Final = 256
GZIP_STREAM_COST: Final = 4096
"""Counted as unpacked for each, since a layer could be millions of empty ones."""


@dataclass(frozen=True, slots=True)
class Blob:
    digest: str
    media_type: str
    member: Member


@dataclass(frozen=True, slots=True)
class Image:
    platforms: tuple[str, ...]
    """Such as `linux/arm64`."""
    blobs: tuple[Blob, ...]
    """Configs and layers."""
    manifests: tuple[Blob, ...]
    """Each after those that it lists, so the last is the image's own."""

    @property
    def digest(self) -> str:
        return self.manifests[-1].digest

    @property
    def media_type(self) -> str:
        return self.manifests[-1].media_type


def verify(path: Path) -> Image:
    """Blocks while it reads every byte. Give it a copy that nothing else can change."""
    size = path.stat().st_size
    if size > MAX_BYTES:
        raise too_large(f"it is over {MAX_BYTES >> 30} GiB")
    unpacked = min(max(size * MAX_EXPANSION, ALWAYS_UNPACKED_BYTES), MAX_UNPACKED_BYTES)
    with path.open("rb") as file:
        return _Verifier(file, unpacked).image()


class _Verifier:
    """Reads each blob once, however many descriptors name it."""

    def __init__(self, file: BinaryIO, max_unpacked: int) -> None:
        self._file = file
        self._members = tar.members(file)
        self._max_unpacked = max_unpacked
        self._unpacked = self._manifests_opened = 0
        self._blobs: dict[str, Blob] = {}
        self._manifests: dict[str, Blob] = {}
        self._configs: dict[str, documents.Platform] = {}
        """By the digest of the manifest."""
        self._diff_ids: dict[str, str] = {}

    def image(self) -> Image:
        if "manifest.json" in self._members and "oci-layout" not in self._members:
            raise invalid("it is in Docker's older format")
        self._document(Layout, "oci-layout")
        listed = self._document(Index, "index.json").manifests
        if (count := len({descriptor.digest for descriptor in listed})) != 1:
            raise invalid(f"it holds {count} images, and must hold one image or one index of them")
        for path, member in self._members.items():
            if path.startswith("blobs/") and path != _path(_digest(member.pieces(self._file))):
                raise invalid(f"the bytes of {path!r} do not have that digest")
        for descriptor in listed:
            self._manifest(descriptor)
        # An attestation is stored as an image for the platform unknown/unknown.
        platforms = {str(config) for config in self._configs.values() if config.os != "unknown"}
        if not platforms:
            raise invalid("it holds no image that can run")
        blobs, manifests = tuple(self._blobs.values()), tuple(self._manifests.values())
        return Image(tuple(sorted(platforms)), blobs, manifests)

    def _manifest(self, descriptor: Descriptor) -> None:
        blob = self._blob(descriptor)
        if blob.digest not in self._manifests:
            self._open(blob)
        if self._manifests.setdefault(blob.digest, blob) != blob:
            raise invalid(f"{blob.digest} is given two media types")
        said, config = descriptor.platform, self._configs.get(blob.digest)
        if said and config and (said.os, said.architecture) != (config.os, config.architecture):
            raise invalid(f"{blob.digest} is listed for {said}, and was built for {config}")

    def _open(self, blob: Blob) -> None:
        self._manifests_opened += 1
        if self._manifests_opened > MAX_MANIFESTS:
            raise too_large(f"it has over {MAX_MANIFESTS} manifests")
        document: Index | Manifest
        if blob.media_type in documents.INDEXES:
            document = self._document(Index, _path(blob.digest))
            for listed in document.manifests:
                self._manifest(listed)
        elif blob.media_type in documents.MANIFESTS:
            document = self._document(Manifest, _path(blob.digest))
            self._contents(blob.digest, document)
        else:
            raise invalid(f"{blob.digest} is neither a manifest nor an index")
        if document.media_type not in (None, blob.media_type):
            raise invalid(f"{blob.digest} is given two media types")

    def _contents(self, digest: str, manifest: Manifest) -> None:
        described, layers = self._blob(manifest.config), [*map(self._blob, manifest.layers or ())]
        self._blobs |= {blob.digest: blob for blob in (described, *layers)}
        if described.media_type in documents.CONFIGS:
            config = self._document(Config, _path(described.digest))
            if [*map(self._diff_id, layers)] != (config.rootfs.diff_ids or []):
                raise invalid(f"the layers of {digest} are not those that its config lists")
            self._configs[digest] = documents.Platform(
                config.os, config.architecture, config.variant
            )

    def _diff_id(self, layer: Blob) -> str:
        """The digest of the layer once it is unpacked."""
        if layer.media_type.endswith("zstd"):
            raise invalid("a layer is compressed with zstd, and only gzip can be verified")
        if not layer.media_type.endswith("gzip"):
            return layer.digest
        if layer.digest not in self._diff_ids:
            try:
                self._diff_ids[layer.digest] = _digest(self._gunzipped(layer.member))
            except zlib.error:
                raise invalid(f"the layer {layer.digest} is not whole gzip data") from None
        return self._diff_ids[layer.digest]

    def _gunzipped(self, member: Member) -> Iterator[bytes]:
        stream = zlib.decompressobj(wbits=31)
        for piece in member.pieces(self._file):
            while piece:
                if stream.eof:
                    stream = zlib.decompressobj(wbits=31)
                    self._count(GZIP_STREAM_COST)
                data = stream.decompress(piece, 1 << 20)
                self._count(len(data))
                yield data
                piece = stream.unused_data if stream.eof else stream.unconsumed_tail
        if not stream.eof:
            raise zlib.error

    def _count(self, unpacked: int) -> None:
        self._unpacked += unpacked
        if self._unpacked > self._max_unpacked:
            most = f"{self._max_unpacked >> 20:,} MiB, the most for an archive of its size"
            raise too_large(f"its layers unpack to over {most}")

    def _blob(self, descriptor: Descriptor) -> Blob:
        if descriptor.urls:
            raise invalid(f"{descriptor.digest} is to be fetched from elsewhere")
        member = self._member(_path(descriptor.digest))
        if member.size != descriptor.size:
            raise invalid(f"{descriptor.digest} has {member.size} bytes, not {descriptor.size}")
        return Blob(descriptor.digest, descriptor.media_type, member)

    def _document(self, kind: type[T], path: str) -> T:
        member = self._member(path)
        if member.size > documents.MAX_JSON_BYTES:
            raise too_large(f"{path} is over {documents.MAX_JSON_BYTES >> 20} MiB")
        return documents.parse(kind, b"".join(member.pieces(self._file)), path)

    def _member(self, path: str) -> Member:
        if path not in self._members:
            raise invalid(f"it lacks {path}")
        return self._members[path]


def _path(digest: str) -> str:
    return f"blobs/{digest.replace(':', '/')}"


def _digest(pieces: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return f"sha256:{digest.hexdigest()}"
