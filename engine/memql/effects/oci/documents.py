"""The parts of the image specification's JSON documents that verification rests on."""

import json
from typing import Annotated, Final, Literal, TypeAlias, TypeVar

import msgspec

from memql.effects.oci.tar import invalid

T = TypeVar("T")
DIGEST_PATTERN: Final = r"\Asha256:[0-9a-f]{64}\Z"
Digest: TypeAlias = Annotated[str, msgspec.Meta(pattern=DIGEST_PATTERN)]

MAX_JSON_BYTES: Final = 4 << 20
INDEXES: Final = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
)
MANIFESTS: Final = (
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)
CONFIGS: Final = (
    "application/vnd.oci.image.config.v1+json",
    "application/vnd.docker.container.image.v1+json",
)


class Layout(msgspec.Struct, rename="camel"):
    image_layout_version: Literal["1.0.0"]


class Platform(msgspec.Struct):
    os: str
    architecture: str
    variant: str = ""

    def __str__(self) -> str:
        return "/".join(filter(None, (self.os, self.architecture, self.variant)))[:100]


class Descriptor(msgspec.Struct, rename="camel"):
    media_type: str
    digest: Digest
    size: int
    urls: list[str] | None = None
    platform: Platform | None = None


class Document(msgspec.Struct, rename="camel", kw_only=True):
    schema_version: Literal[2]
    media_type: str | None = None


class Index(Document):
    manifests: list[Descriptor]


class Manifest(Document):
    config: Descriptor
    layers: list[Descriptor] | None


class RootFs(msgspec.Struct):
    diff_ids: list[Digest] | None = None


class Config(Platform, kw_only=True):
    rootfs: RootFs


def parse(kind: type[T], data: bytes, name: str) -> T:
    try:
        return msgspec.convert(json.loads(data.decode(), object_pairs_hook=_unambiguous), kind)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise invalid(f"{name} is no valid {kind.__name__.lower()} ({str(error)[:200]})") from None


def _unambiguous(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Parsers differ on which of two equal keys counts."""
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("it has a key twice")
    return found
