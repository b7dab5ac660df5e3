"""The database's side of the artifact store: identities, quotas and receipts, and no bytes."""

import secrets
from dataclasses import astuple
from datetime import timedelta
from typing import Final

from pydantic import ByteSize

from memql.effects.artifacts.records import Artifact, Content, Producer
from memql.errors import Conflict, NotFound, TooLarge, Unavailable
from memql.store.database import Connection, Database
from memql.store.sql import statements

SQL = statements(__file__)
MAX_STEP_FILES: Final = 1024
TRY_LIFETIME: Final = timedelta(hours=1)
"""The ceiling on one upload, and how long its bytes wait for a retry to adopt them."""


async def find(connection: Connection, artifact_id: str) -> Artifact:
    row = await connection.fetchrow(SQL["find"], artifact_id) if artifact_id.isalnum() else None
    if row is None:
        raise unknown()
    return Artifact(**row)


async def of_run(
    db: Database, run: str, step: str | None = None, attempt: int | None = None
) -> list[Artifact]:
    """Those that are ready."""
    return [Artifact(**row) for row in await db.pool.fetch(SQL["of_run"], run, step, attempt)]


async def intend(
    db: Database, producer: Producer, content: Content, step_bytes: int | None
) -> Artifact:
    """Binds the identity to this content for good, or gives the artifact that it is bound to."""
    artifact_id = producer.id_of(content.path)
    async with db.transaction() as connection:
        await connection.execute(SQL["lock_owner"], producer.owner)
        await connection.execute(SQL["intend"], artifact_id, *astuple(producer), *astuple(content))
        artifact = await find(connection, artifact_id)
        if artifact.status == "retired":
            raise retired(artifact)
        if artifact.content != content:
            message = f"this step has already stated other content for {content.path}"
            raise Conflict("artifact_conflict", f"{message}; give the new content its own path")
        [(files, size)] = await connection.fetch(SQL["step_usage"], *astuple(producer))
        if files > MAX_STEP_FILES:
            message = f"a step keeps at most {MAX_STEP_FILES} artifacts; put them in an archive"
            raise TooLarge("artifact_too_large", message)
        if step_bytes is not None and size > step_bytes:
            message = f"{content.path} takes this step's artifacts past {_amount(step_bytes)}"
            raise TooLarge("artifact_too_large", f"{message}; keep less, or raise that limit")
    return artifact


async def reserve(db: Database, artifact: Artifact, quota: int) -> str:
    """Gives a key that nobody else will ever write, with its room taken from the quota."""
    key = f"{artifact.id[:2]}/{artifact.id}-{secrets.token_hex(8)}"
    async with db.transaction() as connection:
        await connection.execute(SQL["lock_owner"], artifact.owner)
        used = await connection.fetchval(SQL["owner_usage"], artifact.owner, artifact.id)
        if used + artifact.size > quota:
            raise Conflict(
                "artifact_quota_exceeded",
                f"{artifact.path} ({_amount(artifact.size)}) does not fit: {artifact.owner} keeps "
                f"{_amount(used)} of {_amount(quota)}; retire some, or raise MEMQL_ARTIFACT_QUOTA",
            )
        reservation = key, artifact.id, artifact.owner, artifact.size, TRY_LIFETIME
        await connection.execute(SQL["reserve"], *reservation)
    return key


async def commit(db: Database, artifact: Artifact, key: str) -> Artifact:
    """Create-only: the first verified try becomes the artifact, and no later one replaces it."""
    async with db.transaction() as connection:
        status = await connection.fetchval(SQL["lock"], artifact.id)
        if status == "retired":
            raise retired(artifact)
        if status == "reserved" and not await connection.fetchval(SQL["commit"], key):
            raise overdue(artifact)
        return await find(connection, artifact.id)


async def retire(db: Database, artifact_id: str) -> str | None:
    """Leaves the tombstone. Gives the key of the bytes that can now be deleted."""
    async with db.transaction() as connection:
        await connection.execute(SQL["lock"], artifact_id)  # then no pin can be under way
        if reference := await connection.fetchval(SQL["pinned_by"], artifact_id):
            raise Conflict("artifact_pinned", f"{reference} still needs it; retire that first")
        key: str | None = await connection.fetchval(SQL["retire"], artifact_id)
    return key


async def let_go(connection: Connection, run: str) -> None:
    """Has a sweep retire each of the run's artifacts, as soon as nothing pins it."""
    await connection.execute(SQL["let_go"], run)


async def is_used(db: Database) -> bool:
    """Whether storage holds, or is about to be sent, anything."""
    return bool(await db.pool.fetchval(SQL["is_used"]))


def require_ready(artifact: Artifact) -> Artifact:
    if artifact.status == "retired":
        raise retired(artifact)
    if artifact.status == "reserved":
        raise Conflict("artifact_not_ready", f"the upload of {artifact.path} has not finished")
    return artifact


def unknown() -> NotFound:
    return NotFound("artifact_unknown", "no artifact has that id; `memql artifact list` has them")


def retired(artifact: Artifact) -> Conflict:
    return Conflict("artifact_retired", f"{artifact.path} has been retired; run its step again")


def overdue(artifact: Artifact) -> Unavailable:
    message = f"storing {artifact.path} ran out of time; send it again"
    return Unavailable("artifact_overdue", message)


def _amount(size: int) -> str:
    return ByteSize(size).human_readable(separator=" ")
