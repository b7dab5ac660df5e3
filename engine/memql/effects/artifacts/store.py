"""Stores and reads artifacts: intent, quota, write, read back, receipt.

Each try writes under a key of its own, so trying again is always safe and never has to wait out
a crashed attempt. That is why artifacts keep their own receipts instead of using the ledger.
"""

import asyncio
import contextlib
import io
import logging
import shutil
import tempfile
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, Final

import prometheus_client

from memql.effects.artifacts import catalog
from memql.effects.artifacts.backend import Backend, unavailable
from memql.effects.artifacts.records import Artifact, Content, Producer, checked, chunks_of
from memql.effects.artifacts.settings import ArtifactSettings
from memql.effects.artifacts.volume_client import Volume
from memql.errors import Conflict, Invalid, MemqlError, NotFound, Unavailable
from memql.settings import read_settings
from memql.store.database import Database
from memql.store.sql import statements

SQL = statements(__file__)
SMALL_BYTES: Final = 4 << 20
LARGE_WRITES: Final = 8
"""At once in one process, since each buffers some 20 MB. Small ones never wait behind them."""
WRITES: Final = prometheus_client.Counter(
    "memql_artifact_writes_total", "Tries at storing an artifact, by how they ended.", ["outcome"]
)
log = logging.getLogger(__name__)


class Artifacts:
    def __init__(self, db: Database, directory: Path | None = None) -> None:
        """`directory` holds the bytes unless the settings name a place."""
        self.db = db
        self.settings = read_settings(ArtifactSettings)
        self._directory = directory
        self._turns = asyncio.Semaphore(LARGE_WRITES)

    async def put(
        self,
        producer: Producer,
        content: Content,
        chunks: AsyncIterable[bytes],
        *,
        step_bytes: int | None = None,
    ) -> Artifact:
        """Gives one receipt however often it is called, and reads `chunks` only if it must."""
        try:
            backend = self._backend
            artifact = await catalog.intend(self.db, producer, content, step_bytes)
            if artifact.status == "ready":
                return artifact
            async with self._turns if content.size > SMALL_BYTES else contextlib.nullcontext():
                adopted = await self._adopt(artifact)
                artifact = adopted or await self._write(backend, artifact, chunks)
        except MemqlError as error:
            WRITES.labels("failed" if isinstance(error, Unavailable) else "refused").inc()
            raise
        WRITES.labels("stored").inc()
        return artifact

    async def put_file(
        self, producer: Producer, path: str, file: BinaryIO, media_type: str | None = None
    ) -> Artifact:
        return await self.put(producer, await Content.of(path, file, media_type), chunks_of(file))

    async def put_bytes(
        self,
        producer: Producer,
        path: str,
        data: bytes,
        media_type: str | None = None,
        *,
        is_private: bool = False,
    ) -> Artifact:
        file = io.BytesIO(data)
        content = replace(await Content.of(path, file, media_type), is_private=is_private)
        return await self.put(producer, content, chunks_of(file))

    async def get(self, artifact_id: str) -> Artifact:
        async with self.db.pool.acquire() as connection:
            return await catalog.find(connection, artifact_id)

    async def read(self, artifact: Artifact) -> AsyncGenerator[bytes, None]:
        """Raises, before the last chunk, unless the bytes are the receipt's."""
        catalog.require_ready(artifact)
        if not (key := await self.db.pool.fetchval(SQL["kept"], artifact.id)):
            raise catalog.retired(artifact)
        try:
            async with contextlib.aclosing(self._stored(artifact, key)) as chunks:
                async for chunk in chunks:
                    yield chunk
        except MemqlError as error:  # a download that has begun cannot say why it stops
            log.warning("artifact %s: %s", artifact.id, error)
            raise

    async def verify(self, artifact: Artifact) -> None:
        await _exhaust(self.read(artifact))

    @contextlib.asynccontextmanager
    async def private_copy(self, artifact: Artifact) -> AsyncIterator[Path]:
        """A verified temporary file, which nothing else can change."""
        with tempfile.NamedTemporaryFile(prefix="memql-artifact-") as file:
            if shutil.disk_usage(file.name).free < artifact.size:
                raise unavailable(tempfile.gettempdir(), f"it has no room for {artifact.path}")
            async for chunk in self.read(artifact):
                await asyncio.to_thread(file.write, chunk)
            file.flush()
            yield Path(file.name)

    async def retire(self, artifact_id: str) -> None:
        """Its quota is free once its bytes are gone: now, or else after a sweep."""
        if key := await catalog.retire(self.db, artifact_id):
            await self.delete(key)

    async def delete(self, key: str) -> None:
        await self._backend.delete(key)
        await self.db.pool.execute(SQL["forget"], key)

    async def _adopt(self, artifact: Artifact) -> Artifact | None:
        """Finishes an earlier try whose bytes arrived."""
        for (key,) in await self.db.pool.fetch(SQL["tries"], artifact.id):
            try:
                await _exhaust(self._stored(artifact, key))
            except NotFound:
                await self.db.pool.execute(SQL["vacate"], key)
            except Conflict:
                await self._give_up(key)
            else:
                return await catalog.commit(self.db, artifact, key)
        return None

    async def _write(
        self, backend: Backend, artifact: Artifact, chunks: AsyncIterable[bytes]
    ) -> Artifact:
        message = f"the bytes of {artifact.path} lack the stated size or SHA-256; did it change?"
        chunks = checked(chunks, artifact.content, Invalid("artifact_mismatch", message))
        key = await catalog.reserve(self.db, artifact, self.settings.quota)
        try:
            async with asyncio.timeout(catalog.TRY_LIFETIME.total_seconds()) as ceiling:
                await backend.write(key, chunks)
                await _exhaust(self._stored(artifact, key))
            stored = await catalog.commit(self.db, artifact, key)
        except (Invalid, Conflict):
            await self._give_up(key)
            raise
        except (Unavailable, NotFound):  # the bytes may be there all the same, for a retry to adopt
            await self.db.pool.execute(SQL["fail"], key)
            raise
        except TimeoutError:
            if ceiling.expired():
                raise catalog.overdue(artifact) from None
            raise
        await self._give_up(key)
        return stored

    async def _give_up(self, key: str) -> None:
        """Unless it has become the artifact's bytes."""
        if await self.db.pool.fetchval(SQL["give_up"], key):
            with contextlib.suppress(Unavailable):  # a sweep will try again
                await self.delete(key)

    async def _stored(self, artifact: Artifact, key: str) -> AsyncGenerator[bytes, None]:
        message = f"storage holds other bytes than it was given for {artifact.path}"
        corrupt = Conflict("artifact_corrupt", f"{message}; restore them, or run its step again")
        async with contextlib.aclosing(self._backend.read(key)) as chunks:
            async for chunk in checked(chunks, artifact.content, corrupt):
                yield chunk

    @cached_property
    def _backend(self) -> Backend:
        settings = self.settings
        if settings.volume_url and settings.volume_key and not settings.s3_url:
            return Volume(str(settings.volume_url), settings.volume_key.get_secret_value())

        from memql.effects.artifacts import objects  # only now does obstore cost its memory

        if settings.s3_url:
            return objects.bucket(settings)
        if directory := settings.directory or self._directory:
            return objects.Directory(directory)
        message = "set MEMQL_ARTIFACT_DIRECTORY or MEMQL_ARTIFACT_S3_URL to keep artifacts"
        raise Conflict("artifact_storage_unset", message)


async def _exhaust(chunks: AsyncIterable[bytes]) -> None:
    async for _ in chunks:
        pass
