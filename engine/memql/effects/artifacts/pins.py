"""Keeps artifacts from being retired. A pin or a release commits with its caller's transaction."""

from collections.abc import Iterable

from memql.effects.artifacts import catalog
from memql.effects.artifacts.records import Artifact
from memql.errors import Conflict
from memql.store.database import Connection
from memql.store.sql import statements

SQL = statements(__file__)


async def pin(connection: Connection, reference: str, artifact_ids: Iterable[str]) -> None:
    """A reference pins one exact set of ready artifacts, or none of them. It can be repeated."""
    wanted = set(artifact_ids)
    async with connection.transaction():
        if await connection.fetchval(SQL["refer"], reference, False):
            message = f"{reference} has released its artifacts, and cannot pin again"
            raise Conflict("artifact_reference_released", message)
        if (pinned := await _pinned(connection, reference)) and pinned != wanted:
            raise Conflict("artifact_reference_conflict", f"{reference} pins other artifacts")
        await connection.execute(SQL["hold"], wanted)
        for artifact_id in wanted:
            catalog.require_ready(await catalog.find(connection, artifact_id))
        await connection.execute(SQL["pin"], reference, wanted)


async def release(connection: Connection, reference: str) -> None:
    """For good, even if its pin has yet to arrive."""
    async with connection.transaction():
        await connection.execute(SQL["refer"], reference, True)
        await connection.execute(SQL["unpin"], reference)


async def require(connection: Connection, reference: str, artifact_id: str) -> Artifact:
    if artifact_id not in await _pinned(connection, reference):
        raise Conflict("artifact_not_pinned", f"{reference} does not pin {artifact_id}")
    return await catalog.find(connection, artifact_id)


async def _pinned(connection: Connection, reference: str) -> set[str]:
    return {artifact_id for (artifact_id,) in await connection.fetch(SQL["pinned"], reference)}
