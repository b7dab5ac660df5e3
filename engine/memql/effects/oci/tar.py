"""Lists a tar file's members without extracting any, and refuses all but plain files."""

import re
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO, Final

from memql.errors import Invalid, TooLarge

MAX_ENTRIES: Final = 8192
MAX_EXTENSION_BYTES: Final = 1 << 16
BLOCK: Final = tarfile.BLOCKSIZE
PIECE_BYTES: Final = 1 << 16
_OVERRIDE: Final = re.compile(rb"\d (path|linkpath|size|GNU\.sparse\.[\w.]+)=")
"""The extended attributes with which two readers could see different files."""


@dataclass(frozen=True, slots=True)
class Member:
    offset: int
    size: int

    def pieces(self, file: BinaryIO) -> Iterator[bytes]:
        file.seek(self.offset)
        for done in range(0, self.size, PIECE_BYTES):
            yield file.read(min(PIECE_BYTES, self.size - done))


def members(file: BinaryIO) -> dict[str, Member]:
    """By path. `tarfile.open` is not used, since it reads an extended header of any size."""
    found: dict[str, Member] = {}
    length, offset = file.seek(0, 2), 0
    for _ in range(MAX_ENTRIES + 1):
        file.seek(offset)
        block = file.read(BLOCK)
        if block == bytes(BLOCK):
            if any(piece.strip(b"\0") for piece in Member(offset, length - offset).pieces(file)):
                raise invalid("other data follows its end")
            return found
        header = _header(block, is_first=offset == 0)
        member = Member(offset + BLOCK, header.size)
        if not 0 <= member.size <= length - member.offset:
            raise invalid("it is cut short")
        if header.type in (tarfile.XHDTYPE, tarfile.XGLTYPE):
            if member.size > MAX_EXTENSION_BYTES or _OVERRIDE.search(file.read(member.size)):
                raise invalid("an extended header gives a file another name or size")
        elif path := _file_path(header):
            if path in found:
                raise invalid(f"it holds {path!r} twice")
            found[path] = member
        offset = member.offset + member.size + -member.size % BLOCK
    raise too_large(f"it has over {MAX_ENTRIES:,} entries")


def invalid(cause: str) -> Invalid:
    fix = "write it with `buildah push IMAGE oci-archive:FILE`, or the like"
    return Invalid("oci_archive_invalid", f"the image archive is refused: {cause}; {fix}")


def too_large(cause: str) -> TooLarge:
    return TooLarge("oci_archive_too_large", f"the image archive is refused: {cause}")


def _header(block: bytes, is_first: bool) -> tarfile.TarInfo:
    try:
        return tarfile.TarInfo.frombuf(block, "utf-8", "replace")
    except tarfile.HeaderError:
        cause = "it is not an uncompressed tar file" if is_first else "it is cut short or damaged"
        raise invalid(cause) from None


def _file_path(header: tarfile.TarInfo) -> str | None:
    """None for a directory."""
    parts = [part for part in header.name.split("/") if part not in ("", ".")]
    if header.name.startswith("/") or "\\" in header.name or ".." in parts:
        raise invalid(f"the path {header.name!r} leads out of it")
    if header.isdir() and not header.size:
        return None
    if header.type not in (tarfile.REGTYPE, tarfile.AREGTYPE) or not parts:
        raise invalid(f"{header.name!r} is a link or a special file")
    return "/".join(parts)
