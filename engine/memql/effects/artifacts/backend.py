"""What the artifact store needs of the place that holds its bytes."""

from collections.abc import AsyncGenerator, AsyncIterator
from typing import Final, Protocol, Self

from memql.errors import NotFound, Unavailable

STALL_SECONDS: Final = 60
"""How long a transfer may stand still."""


class Backend(Protocol):
    """Each method raises `unavailable` when the place lets it down."""

    async def write(self, key: str, chunks: AsyncIterator[bytes]) -> None:
        """The object appears whole and durable, or not at all. No key is written twice."""

    def read(self, key: str) -> AsyncGenerator[bytes, None]:
        """Raises `missing` if there is no such object."""

    async def delete(self, key: str) -> None:
        """An object that is not there is no error."""


class Source:
    """Chunks for a library that would wrap their failure. Leaving the block raises it as it was."""

    def __init__(self, chunks: AsyncIterator[bytes]) -> None:
        self.failure: Exception | None = None
        self._chunks = chunks

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self.failure and kind and issubclass(kind, Exception):
            raise self.failure from None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        try:
            return await anext(self._chunks)
        except StopAsyncIteration:
            raise
        except Exception as failure:
            self.failure = failure
            raise


def unavailable(place: str, cause: str) -> Unavailable:
    return Unavailable("artifact_storage_unavailable", f"cannot use {place}: {cause}")


def missing(place: str) -> NotFound:
    message = f"{place} no longer has this artifact's bytes; restore them from a backup"
    return NotFound("artifact_lost", message)
