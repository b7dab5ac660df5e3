"""Gets each connector's webhook keys to bff, without restarting it."""

import time
from collections.abc import Mapping, Sequence
from typing import Final

from memql.store.replicas import Replica
from memql_operator.installation import Installation
from memql_operator.kube import Kind, Kube, annotations_of
from memql_operator.secrets import Keyring
from memql_operator.snapshot import Snapshot

NUDGE_ANNOTATION: Final = "memql.io/webhook-keys"


class WebhookKeys:
    def __init__(self, kube: Kube, installation: Installation) -> None:
        self.keyrings: dict[str, Keyring] = {}
        """Those that a bff may have, by revision."""
        self._kube = kube
        self._installation = installation
        self._current = Keyring()
        self._since = 0.0

    async def publish(self, snapshot: Snapshot, live: Mapping[str, Sequence[str]]) -> bool:
        """Answers whether it had to write the Secret."""
        installation = self._installation
        stored = Keyring.read(snapshot.secret(installation.webhook_secret))
        keyring = stored.rotated(live, time.time(), installation.webhook_key_grace_seconds)
        if keyring != stored:
            exists = installation.webhook_secret in snapshot.secrets
            write = self._kube.replace if exists else self._kube.create
            await write(Kind.SECRET, keyring.as_secret(installation))
        if keyring.revision != self._current.revision:
            self._since = time.monotonic()
        self._current = self.keyrings[keyring.revision] = keyring
        return keyring != stored

    async def nudge(self, snapshot: Snapshot, bffs: Sequence[Replica]) -> bool:
        """Answers whether any bff is behind.

        A kubelet refreshes a mounted Secret every minute or so, or when the pod changes. It may not
        have seen the new Secret yet, so the annotation changes again, each time twice as late.
        """
        revision = self._current.revision
        in_use = {revision, *(replica.keys_revision for replica in bffs)}
        self.keyrings = {key: ring for key, ring in self.keyrings.items() if key in in_use}
        mark = f"{revision}.{int(time.monotonic() - self._since).bit_length()}"
        behind = {replica.pod for replica in bffs if replica.keys_revision != revision}
        for pod in behind:
            if annotations_of(snapshot.pods[pod]).get(NUDGE_ANNOTATION) != mark:
                await self._kube.annotate(Kind.POD, pod, {NUDGE_ANNOTATION: mark})
        return bool(behind)
