"""Kubernetes Lease objects. Every write is a compare-and-swap on what was read.

It makes its three requests itself: the official client would add a fifth to every engine's memory.
"""

import asyncio
import contextlib
import functools
import hashlib
import logging
import os
import re
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Final

import aiohttp
from yarl import URL

from memql.coordination.helm import Release, ReleaseSettings
from memql.coordination.leases import LeaseMirror
from memql.errors import Unavailable
from memql.settings import read_settings

ACCOUNT: Final = Path("/var/run/secrets/kubernetes.io/serviceaccount")
SCOPE_ANNOTATION: Final = "memql.io/lease"
REQUEST_SECONDS: Final = 2
MIRROR_SECONDS: Final = 45
CHECK_SECONDS: Final = 5
"""How soon a holder corrects a Lease that names another."""

log = logging.getLogger(__name__)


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

    def __init__(self, release: Release) -> None:
        self._release = release
        self._url = URL.build(
            scheme="https",
            host=os.environ["KUBERNETES_SERVICE_HOST"],
            port=int(os.environ["KUBERNETES_SERVICE_PORT"]),
            path=f"/apis/coordination.k8s.io/v1/namespaces/{release.namespace}/leases",
        )
        trust = ssl.create_default_context(cafile=ACCOUNT / "ca.crt")
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=trust),
            timeout=aiohttp.ClientTimeout(total=REQUEST_SECONDS),
        )

    async def close(self) -> None:
        await self._http.close()

    async def read(self, scope: str) -> Seen:
        lease = await self._request("GET", self._url / self._name(scope))
        if lease is None:
            return Seen(scope, None, {})
        return Seen(scope, lease["metadata"]["resourceVersion"], lease.get("spec", {}))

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
        method, url = ("PUT", self._url / name) if seen.version else ("POST", self._url)
        return await self._request(method, url, {"metadata": metadata, "spec": spec}) is not None

    async def free(self, scope: str, holder: str) -> None:
        """If it is still this holder's. Where the API server is away, it expires by itself."""
        with contextlib.suppress(Unavailable):
            if (seen := await self.read(scope)).holder == holder:
                await self.write(seen, None, seconds=1)

    async def _request(self, method: str, url: URL, body: object = None) -> Any:
        """Gives None where the Lease is not there, or not as it was seen."""
        token = (ACCOUNT / "token").read_text().strip()  # the kubelet replaces it every hour
        headers = {"Authorization": f"Bearer {token}"}
        try:
            async with self._http.request(method, url, json=body, headers=headers) as response:
                if response.status in (404, 409):
                    return None
                response.raise_for_status()
                return await response.json()
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = str(error) or "no answer in time"
            raise Unavailable("kubernetes_unavailable", f"cannot use Leases: {cause}") from None

    def _name(self, scope: str) -> str:
        """A scope may hold any character, so only its digest keeps two of them apart."""
        readable = "-".join(re.findall(r"[a-z0-9]+", scope.lower()[:100]))
        digest = hashlib.sha256(scope.encode()).hexdigest()[:8]
        return "-".join(filter(None, (self._release.name, readable, digest)))


class KubernetesLease(LeaseMirror):
    """The Lease picks among the replicas that want a free row, and then shows who has that row.

    The row alone says when a term is over, so the Lease can be renewed seldom.
    """

    def __init__(self, release: Release, name: str, holder: str) -> None:
        super().__init__(name, holder)
        self._leases = KubernetesLeases(release)
        self._yielded_to: Seen | None = None

    async def win(self, last_holder: str | None) -> bool:
        try:
            for _ in range(2):  # the last holder frees its Lease at this very moment
                seen = await self._leases.read(self.name)
                if seen.holder not in (None, self.holder, last_holder) and seen != self._yielded_to:
                    self._yielded_to = seen  # it has until our next look to take the row
                    return False
                if await self._leases.write(seen, self.holder, MIRROR_SECONDS):
                    return True
            return False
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
        await self._leases.close()


def lease_mirror() -> Callable[[str, str], LeaseMirror]:
    """Outside a release's pods, leases are rows and no more."""
    release = read_settings(ReleaseSettings).release
    return functools.partial(KubernetesLease, release) if release else LeaseMirror
