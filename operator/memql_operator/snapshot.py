"""What the namespace holds. A kind is listed again whenever a watch says that it changed.

Watches only wake us. Deleting a Bundle takes its domain out of service, so that is concluded from
a complete listing, and never from a cache that might have missed an event.
"""

import asyncio
import base64
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Final

from memql.store.hints import Signal
from memql_operator.installation import Installation
from memql_operator.kube import Kind, Kube, Object, matching

WATCHED: Final = (
    Kind.BUNDLE,
    Kind.CONNECTOR,
    Kind.API_KEY,
    Kind.PIPELINE,
    Kind.PIPELINE_RUN,
    Kind.CONFIG_MAP,
    Kind.SECRET,
    Kind.DEPLOYMENT,
    Kind.POD,
)
STEP_SECRET_TYPE: Final = "memql.io/step"
# What we never see, no resource can name.
UNSEEN_TYPES: Final = (
    "helm.sh/release.v1",
    "kubernetes.io/service-account-token",
    STEP_SECRET_TYPE,
)
SECRET_FIELDS: Final = ",".join(f"type!={type}" for type in UNSEEN_TYPES)


@dataclass(frozen=True)
class Snapshot:
    """Each kind by name, in the order of `WATCHED`."""

    bundles: Mapping[str, Object]
    connectors: Mapping[str, Object]
    api_keys: Mapping[str, Object]
    pipelines: Mapping[str, Object]
    pipeline_runs: Mapping[str, Object]
    config_maps: Mapping[str, Object]
    secrets: Mapping[str, Object]
    deployments: Mapping[str, Object]
    pods: Mapping[str, Object]

    def secret(self, name: str) -> dict[str, str] | None:
        return values_of(self.secrets[name]) if name in self.secrets else None


def values_of(secret: Object) -> dict[str, str]:
    data = secret.get("data", {})
    return {key: base64.b64decode(data[key]).decode(errors="replace") for key in data}


def selectors(installation: Installation, kind: Kind) -> dict[str, str]:
    if kind in (Kind.DEPLOYMENT, Kind.POD):
        return matching(installation.engine_labels)
    return {"fieldSelector": SECRET_FIELDS} if kind is Kind.SECRET else {}


class Namespace:
    def __init__(self, kube: Kube, installation: Installation) -> None:
        self.changes = Signal()
        self._kube = kube
        self._installation = installation
        self._listed: dict[Kind, dict[str, Object]] = {}
        self._stale = set(WATCHED)

    def changed(self, *kinds: Kind) -> None:
        self._stale.update(kinds)
        self.changes.set()

    async def snapshot(self) -> Snapshot:
        await asyncio.gather(*(self._list(kind) for kind in tuple(self._stale)))
        return Snapshot(*(self._listed[kind] for kind in WATCHED))

    async def _list(self, kind: Kind) -> None:
        self._stale.discard(kind)  # first, so that a change during the listing is not forgotten
        try:
            self._listed[kind] = await self._kube.list(kind, selectors(self._installation, kind))
        except BaseException:
            self._stale.add(kind)
            raise
