"""The artifact store as users reach it, and the sweep that deletes what nobody keeps."""

import asyncio
import contextlib
from datetime import timedelta
from typing import Final

import prometheus_client

from memql.effects.artifacts import catalog
from memql.effects.artifacts.records import Artifact
from memql.effects.artifacts.store import Artifacts
from memql.errors import Conflict, Forbidden
from memql.language.actors import Actor
from memql.language.values import Payload, Value
from memql.store import limits
from memql.store.listing import limit_of
from memql.store.sql import statements
from memql.store.store import Store

SQL = statements(__file__)
SWEEP_SECONDS: Final = 60
SWEEP_BATCH: Final = 1000
LANDING_TIME: Final = timedelta(minutes=10)
"""How long after a try's end its last request could still arrive."""
TOMBSTONE_LIFETIME: Final = timedelta(days=365)

STORED: Final = prometheus_client.Gauge(
    "memql_artifact_bytes", "Bytes that artifacts hold or have reserved."
)
QUOTA_USED: Final = prometheus_client.Gauge(
    "memql_artifact_quota_used_ratio", "The largest share of its quota that any owner uses."
)


class ArtifactService:
    def __init__(self, store: Store, artifacts: Artifacts) -> None:
        self._store = store
        self._pool = store.db.pool
        self._artifacts = artifacts
        self.builtins = {
            "artifactsList": self._list,
            "artifactsShow": self._show,
            "artifactsRetire": self._retire,
        }

    async def downloadable(self, artifact_id: str, actor: Actor) -> Artifact:
        limits.admit_every_domain("a download of artifacts", actor)
        artifact = await self._visible(artifact_id, actor)
        if artifact.is_private and artifact.owner != actor.user_id:
            raise Forbidden("artifact_private", f"only {artifact.owner} may download this artifact")
        return artifact

    async def maintain(self) -> None:
        while True:
            await self.sweep()
            await asyncio.sleep(SWEEP_SECONDS)

    async def sweep(self) -> None:
        """Every step can be repeated, so replicas may sweep at once."""
        try:
            while unwanted := await self._pool.fetch(SQL["unwanted"], SWEEP_BATCH):
                for (artifact_id,) in unwanted:
                    with contextlib.suppress(Conflict):  # it was pinned just now
                        await catalog.retire(self._store.db, artifact_id)
            while expired := await self._pool.fetch(SQL["expired"], LANDING_TIME, SWEEP_BATCH):
                for (key,) in expired:
                    await self._artifacts.delete(key)
            await self._pool.execute(SQL["prune"], TOMBSTONE_LIFETIME, SWEEP_BATCH)
        finally:
            [(total, largest)] = await self._pool.fetch(SQL["usage"])
            STORED.set(total)
            QUOTA_USED.set(largest / max(self._artifacts.settings.quota, 1))

    async def _list(self, args: Payload, actor: Actor) -> Value:
        wanted = *_visibility(actor), args.get("run"), args.get("before"), limit_of(args)
        return [Artifact(**row).shown() for row in await self._pool.fetch(SQL["newest"], *wanted)]

    async def _show(self, args: Payload, actor: Actor) -> Value:
        return (await self._visible(args["artifactId"], actor)).shown()

    async def _retire(self, args: Payload, actor: Actor) -> Value:
        artifact = await self._visible(args["artifactId"], actor)
        if not actor.is_cluster_owner and artifact.owner != actor.user_id:
            message = f"only {artifact.owner} or an owner may retire this artifact"
            raise Forbidden("artifact_not_yours", message)
        await self._artifacts.retire(artifact.id)
        await self._store.audit("artifact_retired", actor, "", artifact.id, {"run": artifact.run})
        return await self._show(args, actor)

    async def _visible(self, artifact_id: str, actor: Actor) -> Artifact:
        artifact = await self._artifacts.get(artifact_id)
        user, privacies = _visibility(actor)
        if artifact.owner != user and artifact.is_private not in privacies:
            raise catalog.unknown()
        return artifact


def _visibility(actor: Actor) -> tuple[str, list[bool]]:
    """Whose artifacts the actor sees, and the values of `is_private` that show anyone else's."""
    if actor.is_cluster_owner:
        return actor.user_id, [False, True]
    # Whoever may read a pipeline's runs and logs may have their files.
    return actor.user_id, [False] if actor.holds("execute", "deployment") else []
