"""A bucket and a directory as backends, both through obstore."""

import asyncio
import contextlib
import os
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from datetime import timedelta
from pathlib import Path
from typing import Final

from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import LocalStore, S3Store

from memql.effects.artifacts.backend import STALL_SECONDS, Source, missing, unavailable
from memql.effects.artifacts.records import CHUNK_BYTES
from memql.effects.artifacts.settings import ArtifactSettings
from memql.errors import Unavailable

PART_BYTES: Final = 5 << 20
"""The least that S3 takes."""
PARTS_IN_FLIGHT: Final = 2


class Objects:
    def __init__(self, store: LocalStore | S3Store, place: str) -> None:
        self._store = store
        self._place = place

    async def write(self, key: str, chunks: AsyncIterator[bytes]) -> None:
        with Source(chunks) as source, self._explained():
            await self._store.put_async(
                key, source, chunk_size=PART_BYTES, max_concurrency=PARTS_IN_FLIGHT
            )

    async def read(self, key: str) -> AsyncGenerator[bytes, None]:
        with self._explained():
            try:
                found = await self._store.get_async(key)
            except FileNotFoundError:
                raise missing(self._place) from None
            async for chunk in found.stream(CHUNK_BYTES):
                yield bytes(chunk)

    async def delete(self, key: str) -> None:
        with self._explained(), contextlib.suppress(FileNotFoundError):
            await self._store.delete_async(key)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (PermissionDeniedError, UnauthenticatedError):
            raise unavailable(self._place, "it refuses our credentials") from None
        except OSError as error:
            raise unavailable(self._place, error.strerror or _gist(error)) from None
        except BaseError as error:
            raise unavailable(self._place, _gist(error)) from None


class Directory(Objects):
    def __init__(self, root: Path) -> None:
        self._root, self._place = root, "the artifact directory"
        with self._explained():
            super().__init__(LocalStore(root, mkdir=True), self._place)

    async def write(self, key: str, chunks: AsyncIterator[bytes]) -> None:
        await super().write(key, chunks)
        await self._flush(key)

    async def read(self, key: str) -> AsyncGenerator[bytes, None]:
        with contextlib.suppress(Unavailable):  # the read itself says what is wrong
            await self._flush(key)  # its writer may have crashed before it could
        async for chunk in super().read(key):
            yield chunk

    async def delete(self, key: str) -> None:
        """With what a crash left half written, which obstore names `<key>#1` and never lists."""
        with self._explained():
            for file in await asyncio.to_thread(list, self._root.glob(f"{key}*")):
                await asyncio.to_thread(file.unlink, missing_ok=True)

    async def _flush(self, key: str) -> None:
        """obstore leaves a file in the page cache, and a receipt must outlast a power cut."""
        with self._explained():
            await asyncio.to_thread(_fsync, self._root / key, (self._root / key).parent, self._root)


def bucket(settings: ArtifactSettings) -> Objects:
    assert settings.s3_url and settings.s3_access_key_id and settings.s3_secret_access_key
    endpoint = settings.s3_endpoint
    store = S3Store.from_url(
        settings.s3_url,
        config={"endpoint": str(endpoint).rstrip("/")} if endpoint else {},
        region=settings.s3_region,
        access_key_id=settings.s3_access_key_id.get_secret_value().strip(),
        secret_access_key=settings.s3_secret_access_key.get_secret_value().strip(),
        client_options={
            "allow_http": endpoint is not None and endpoint.scheme == "http",
            "read_timeout": timedelta(seconds=STALL_SECONDS),
            "timeout": timedelta(days=1),  # the default would cut a download off after 30 s
        },
        retry_config={"max_retries": 3},
    )
    return Objects(store, settings.s3_url)


def _fsync(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _gist(error: Exception) -> str:
    """S3's code for the error, without its body, which may repeat an access key."""
    code = re.search(r"<Code>(\w+)</Code>", str(error))
    return f"it answered {code[1]}" if code else re.split(r"[\n<]", str(error))[0][:300]
