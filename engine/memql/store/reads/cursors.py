"""Cursors: a position, sealed so that a client can neither read it nor make one up."""

import base64
import os
from functools import cached_property
from typing import TYPE_CHECKING, Final, Self, TypeVar

import msgspec

from memql.errors import Invalid
from memql.store.database import Database

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

T = TypeVar("T")

NONCE_BYTES: Final = 12


class Position(msgspec.Struct, array_like=True):
    """The last version that a page gave."""

    id: str
    version: int
    keys: list[str] | None = None
    """Its sort keys, unless one was cut. Whole values may be too long for a URL."""


class Cursors:
    """A `subject` is whatever a cursor must not be carried across, such as query and arguments."""

    def __init__(self, key: bytes) -> None:
        self._key = key

    @cached_property
    def _cipher(self) -> "AESGCM":
        """The library takes 7 MB, which an engine that gives out no cursor is spared."""
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        return AESGCM(self._key)

    @classmethod
    async def load(cls, db: Database) -> Self:
        return cls(await db.pool.fetchval("SELECT key FROM memql.cursor_key"))

    def seal(self, position: object, subject: bytes) -> str:
        nonce = os.urandom(NONCE_BYTES)
        return _text(nonce + self._cipher.encrypt(nonce, msgspec.msgpack.encode(position), subject))

    def open(self, cursor: str, subject: bytes, kind: type[T]) -> T:
        from cryptography.exceptions import InvalidTag

        try:
            data = base64.urlsafe_b64decode(cursor + "==")
            if _text(data) == cursor:  # the decoder alone skips what it does not know
                nonce, sealed = data[:NONCE_BYTES], data[NONCE_BYTES:]
                opened = self._cipher.decrypt(nonce, sealed, subject)
                return msgspec.msgpack.decode(opened, type=kind)
        except (ValueError, InvalidTag):
            pass
        raise Invalid(
            "cursor_invalid",
            "the cursor was not given for this request; "
            "send it unchanged, with the same arguments, or start again without it",
        )


def _text(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()
