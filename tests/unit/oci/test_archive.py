"""What verification makes of archives that are damaged, ambiguous or too large."""

import gzip
import hashlib
import io
import json
import tarfile
import zlib

import pydantic
import pytest

from memql.effects.oci import archive
from memql.effects.oci.documents import CONFIGS, INDEXES, MANIFESTS
from memql.effects.oci.repository import Repository, digest_of
from memql.effects.oci.settings import Registry
from memql.errors import Invalid, TooLarge

GZIP = "application/vnd.oci.image.layer.v1.tar+gzip"
LAYER = b"a layer's files"


class Layout:
    def __init__(self):
        self.files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def blob(self, media_type, data, **more):
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        self.files[f"blobs/sha256/{hashlib.sha256(data).hexdigest()}"] = data
        return {"mediaType": media_type, "digest": digest_of(data), "size": len(data), **more}

    def image(self, layer=None, unpacked=LAYER, os="linux", **more):
        config = {"os": os, "architecture": "arm64", "rootfs": {"diff_ids": [digest_of(unpacked)]}}
        layers = [layer or self.blob(GZIP, gzip.compress(LAYER))]
        body = {"schemaVersion": 2, "config": self.blob(CONFIGS[0], config), "layers": layers}
        return self.blob(MANIFESTS[0], body, **more)

    def index(self, *listed):
        return self.blob(INDEXES[0], {"schemaVersion": 2, "manifests": listed})

    def tar(self, *listed, extra=(), files=None):
        index = json.dumps({"schemaVersion": 2, "manifests": listed or [self.image()]}).encode()
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as tar:
            for name, data in {**self.files, "index.json": index, **(files or {})}.items():
                tar.addfile(entry(name, size=len(data)), io.BytesIO(data))
            for info in extra:
                tar.addfile(info)
        return packed.getvalue()


def entry(name, **fields):
    info = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(info, field, value)
    return info


@pytest.fixture
def verify(tmp_path):
    def verify(data):
        (tmp_path / "image.tar").write_bytes(data)
        return archive.verify(tmp_path / "image.tar")

    return verify


def test_an_index_is_listed_after_its_images_and_an_attestation_is_no_platform(verify):
    layout = Layout()
    statement = layout.blob("application/vnd.in-toto+json", b"{}")
    listed = layout.image(), layout.image(statement, b"{}", os="unknown")
    index = layout.index(*listed)
    image = verify(layout.tar(index, index, files={"manifest.json": b"[]"}))
    assert [blob.digest for blob in image.manifests] == [d["digest"] for d in (*listed, index)]
    assert (image.digest, image.platforms, len(image.blobs)) == (
        index["digest"],
        ("linux/arm64",),
        4,
    )


def test_a_layer_may_be_several_gzip_streams(verify):
    layout, whole = Layout(), LAYER + bytes(3 << 20)
    layer = layout.blob(GZIP, gzip.compress(whole[:5]) + gzip.compress(whole[5:]))
    assert verify(layout.tar(layout.image(layer, whole))).platforms == ("linux/arm64",)


def with_layer(data, media_type=GZIP, **more):
    return lambda it: it.tar(it.image(it.blob(media_type, data, **more)))


def with_entry(name, **fields):
    return lambda it: it.tar(extra=[entry(name, **fields)])


INVALID = {
    "empty": (lambda it: b"", "not an uncompressed tar"),
    "compressed": (lambda it: gzip.compress(it.tar()), "not an uncompressed tar"),
    "cut in a file": (lambda it: it.tar()[:520], "cut short"),
    "cut between files": (lambda it: it.tar()[:1024], "cut short"),
    "two archives": (lambda it: it.tar() * 2, "follows its end"),
    "symbolic link": (with_entry("a", type=tarfile.SYMTYPE, linkname="oci-layout"), "link"),
    "hard link": (with_entry("a", type=tarfile.LNKTYPE, linkname="oci-layout"), "link"),
    "pipe": (with_entry("a", type=tarfile.FIFOTYPE), "special file"),
    "climbing path": (with_entry("blobs/../../a"), "leads out"),
    "absolute path": (with_entry("/a"), "leads out"),
    "path twice": (with_entry("./index.json"), "twice"),
    "renamed by a header": (with_entry("a", pax_headers={"path": "index.json"}), "another name"),
    "changed blob": (lambda it: it.tar().replace(b"arm64", b"amd64"), "do not have that digest"),
    "missing blob": (lambda it: it.tar(Layout().image()), "lacks blobs/"),
    "wrong size": (lambda it: it.tar(it.image(size=1)), "bytes, not 1"),
    "digest as a path": (lambda it: it.tar(it.image(digest="sha256:../x")), "no valid index"),
    "key twice": (lambda it: it.tar(files={"index.json": b'{"a":1,"a":2}'}), "key twice"),
    "deep JSON": (lambda it: it.tar(files={"index.json": b"[" * 100_000}), "no valid index"),
    "other layout": (lambda it: it.tar(files={"oci-layout": b"{}"}), "no valid layout"),
    "two images": (lambda it: it.tar(it.image(), it.image(os="plan9")), "2 images"),
    "empty index": (lambda it: it.tar(it.index()), "no image that can run"),
    "unknown type": (lambda it: it.tar(it.image(mediaType="a/b\r\nX: y")), "neither"),
    "wrong platform": (
        lambda it: it.tar(it.image(platform={"os": "linux", "architecture": "amd64"})),
        "built for linux/arm64",
    ),
    "wrong DiffID": (with_layer(gzip.compress(b"other")), "not those that its config lists"),
    "cut gzip": (with_layer(gzip.compress(LAYER)[:-1]), "not whole gzip"),
    "data after gzip": (with_layer(gzip.compress(LAYER) + b"more"), "not whole gzip"),
    "zstd": (with_layer(LAYER, GZIP.replace("gzip", "zstd")), "zstd"),
    "external layer": (with_layer(gzip.compress(LAYER), urls=["https://a.test"]), "elsewhere"),
}


@pytest.mark.parametrize("case", INVALID)
def test_a_bad_archive_is_refused_with_its_cause(verify, case):
    build, cause = INVALID[case]
    with pytest.raises(Invalid, match=f"{cause}.*oci_archive_invalid"):
        verify(build(Layout()))


def bomb(mebibytes):
    """One gzip stream, never finished, in which each mebibyte of zeros takes about a kilobyte."""
    deflate = zlib.compressobj(wbits=31)
    start, more = (
        deflate.compress(bytes(1 << 20)) + deflate.flush(zlib.Z_FULL_FLUSH) for _ in range(2)
    )
    return start + more * mebibytes


def nested(layout, depth):
    listed = layout.image()
    for _ in range(depth):
        listed = layout.index(listed, listed)
    return layout.tar(listed)


TOO_LARGE = {
    "bomb": (with_layer(bomb(4000)), "unpack to over 512 MiB"),
    "empty streams": (with_layer(gzip.compress(b"") * 140_000), "unpack to over 512 MiB"),
    "entries": (lambda it: it.tar(extra=[entry(str(n)) for n in range(8192)]), "8,192 entries"),
    "JSON": (lambda it: it.tar(files={"index.json": b" " * (5 << 20)}), "over 4 MiB"),
    "manifests": (lambda it: nested(it, 256), "256 manifests"),
}


@pytest.mark.parametrize("case", TOO_LARGE)
def test_an_archive_past_a_bound_is_refused(verify, case):
    build, cause = TOO_LARGE[case]
    with pytest.raises(TooLarge, match=cause):
        verify(build(Layout()))


def test_an_index_that_doubles_at_each_level_is_read_once(verify):
    assert len(verify(nested(Layout(), 100)).manifests) == 101


def test_an_oversized_archive_is_refused_unread(tmp_path):
    with (tmp_path / "image.tar").open("wb") as file:
        file.truncate(archive.MAX_BYTES + 1)
    with pytest.raises(TooLarge, match="2 GiB"):
        archive.verify(tmp_path / "image.tar")


@pytest.mark.parametrize(
    "settings",
    [
        {"url": "http://127.0.0.1:5000"},
        {"url": "http://registry.test", "allowLoopback": True},
        {"url": "https://me:secret@registry.test"},
        {"url": "https://registry.test/team"},
        {"url": "https://registry.test", "tokenOrigins": ["http://auth.test"]},
        {"url": "https://registry.test", "password": "secret"},
    ],
)
def test_a_registry_is_an_https_origin_with_whole_credentials(settings):
    with pytest.raises(pydantic.ValidationError):
        Registry.model_validate(settings)


@pytest.mark.parametrize(
    "name", ["", "Team/app", "../v2", "app?x=1", "a//b", "app:v1", "a" * 99 + "!"]
)
def test_a_repository_name_cannot_steer_a_request(name):
    with pytest.raises(Invalid, match="oci_repository_invalid"):
        Repository(Registry(url="https://registry.test"), name)
