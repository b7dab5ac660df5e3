"""Kubernetes Lease objects. Every write is a compare-and-swap on what was read."""

import asyncio
import contextlib
import hashlib
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Final

import aiohttp
from kubernetes.aio.client import ApiClient, ApiException, Configuration, CustomObjectsApi
from kubernetes.aio.config import load_incluster_config

from memql.coordination.leases import Mirror
from memql.coordination.release import Release
from memql.errors import Unavailable

SCOPE_ANNOTATION: Final = "memql.io/lease"
REQUEST_SECONDS: Final = 2
MIRROR_SECONDS: Final = 45
CHECK_SECONDS: Final = 5
"""How soon a holder corrects a Lease that names another."""

log = logging.getLogger(__name__)


def in_cluster_client() -> ApiClient:
    configuration = Configuration()
    load_incluster_config(configuration)  # type: ignore[no-untyped-call]
    return ApiClient(configuration)


@dataclass(frozen=True, slots=True)
class Seen:
    """A Lease as it was read. One that does not exist has no version."""

    scope: str
    version: str | None
    spec: dict[str, Any]

    @property
    def holder(self) -> str | None:
        return self.spec.get("holderIdentity") or None


class KubernetesLeases:
    """Reading and writing raise `Unavailable` while the API server is."""

    def __init__(self, client: ApiClient, release: Release) -> None:
        # The typed API would only turn this JSON into models and back.
        self._api = CustomObjectsApi(client)
        self._collection = ("coordination.k8s.io", "v1", release.namespace, "leases")
        self._release = release

    async def read(self, scope: str) -> Seen:
        with _unless(404):
            lease: Any = await self._api.get_namespaced_custom_object(
                *self._collection, self._name(scope), _request_timeout=REQUEST_SECONDS
            )
            return Seen(scope, lease["metadata"]["resourceVersion"], lease.get("spec", {}))
        return Seen(scope, None, {})

    async def write(self, seen: Seen, holder: str | None, seconds: int) -> bool:
        """Takes, renews or, with no holder, frees it. False if it changed since it was seen."""
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {**seen.spec, "holderIdentity": holder, "leaseDurationSeconds": seconds}
        spec["renewTime"] = now
        if holder and holder != seen.holder:
            spec |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        name = self._name(seen.scope)
        metadata = {
            "name": name,
            "resourceVersion": seen.version,
            "annotations": {SCOPE_ANNOTATION: seen.scope},
            "labels": self._release.labels,
            "ownerReferences": [self._release.owner],
        }
        body = {"metadata": metadata, "spec": spec}
        with _unless(404, 409):
            if seen.version is None:
                await self._api.create_namespaced_custom_object(
                    *self._collection, body, _request_timeout=REQUEST_SECONDS
                )
            else:
                await self._api.replace_namespaced_custom_object(
                    *self._collection, name, body, _request_timeout=REQUEST_SECONDS
                )
            return True
        return False

    async def free(self, scope: str, holder: str) -> None:
        """If it is still this holder's. Where the API server is away, it expires by itself."""
        with contextlib.suppress(Unavailable):
            if (seen := await self.read(scope)).holder == holder:
                await self.write(seen, None, seconds=1)

    def _name(self, scope: str) -> str:
        """A scope may hold any character, so only its digest keeps two of them apart."""
        readable = "-".join(re.findall(r"[a-z0-9]+", scope.lower()[:100]))
        digest = hashlib.sha256(scope.encode()).hexdigest()[:8]
        return "-".join(filter(None, (self._release.name, readable, digest)))


class LeaseMirror(Mirror):
    """The Lease picks among the replicas that want a free row, and then shows who has that row.

    The row alone says when a term is over, so the Lease can be renewed seldom.
    """

    def __init__(self, release: Release, name: str, holder: str) -> None:
        super().__init__(name, holder)
        self._client = in_cluster_client()
        self._leases = KubernetesLeases(self._client, release)
        self._yielded_to: Seen | None = None

    async def win(self, last_holder: str | None) -> bool:
        try:
            seen = await self._leases.read(self.name)
            if seen.holder not in (None, self.holder, last_holder) and seen != self._yielded_to:
                self._yielded_to = seen  # it has until our next look to take the row
                return False
            return await self._leases.write(seen, self.holder, MIRROR_SECONDS)
        except Unavailable as error:
            log.warning("%s; the database alone elects for %s", error.message, self.name)
            return True

    async def keep(self) -> None:
        clock = asyncio.get_running_loop().time
        renew_at = clock() + MIRROR_SECONDS / 3
        while True:
            with contextlib.suppress(Unavailable):
                seen = await self._leases.read(self.name)
                is_due = seen.holder != self.holder or clock() >= renew_at
                if is_due and await self._leases.write(seen, self.holder, MIRROR_SECONDS):
                    renew_at = clock() + MIRROR_SECONDS / 3
            await asyncio.sleep(CHECK_SECONDS)

    async def free(self) -> None:
        await self._leases.free(self.name, self.holder)

    async def close(self) -> None:
        await self._client.close()  # type: ignore[no-untyped-call]


@contextlib.contextmanager
def _unless(*expected: int) -> Iterator[None]:
    """Leaves the block at an expected status, and calls every other failure an outage."""
    try:
        yield
    except (ApiException, aiohttp.ClientError, TimeoutError) as error:
        if getattr(error, "status", None) not in expected:
            cause = getattr(error, "reason", None) or str(error) or "no answer in time"
            raise Unavailable("kubernetes_unavailable", f"cannot use Leases: {cause}") from None
