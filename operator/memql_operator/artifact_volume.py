"""The volume that holds artifacts. Its claim has no owner, so it outlives an uninstall."""

import contextlib
import logging

from memql.errors import Unavailable
from memql_operator.installation import ARTIFACTS, ROLE_LABEL, Installation
from memql_operator.kube import Kind, Kube, Object, Outdated
from memql_operator.snapshot import Snapshot

log = logging.getLogger(__name__)


def claim(installation: Installation) -> Object:
    volume = installation.artifacts.volume
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {
            "name": installation.artifact_volume,
            "labels": {**installation.labels, ROLE_LABEL: ARTIFACTS},
        },
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": volume.storage_class_name or None,
            "resources": {"requests": {"storage": volume.size}},
        },
    }


async def ensure_claim(kube: Kube, installation: Installation, snapshot: Snapshot) -> None:
    """A pod that is ready has its claim. One that exists is never changed."""
    deployment = snapshot.deployments.get(installation.artifact_volume, {})
    if deployment.get("status", {}).get("readyReplicas"):
        return
    try:
        with contextlib.suppress(Outdated):
            await kube.create(Kind.VOLUME_CLAIM, claim(installation))
    except Unavailable as error:  # which must not hold up everything else
        log.warning("cannot claim a volume for artifacts: %s", error.message)
