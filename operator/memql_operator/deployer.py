"""Keeps the engines' Deployments as they were rendered."""

import contextlib
from collections.abc import Mapping
from typing import Final

from memql.errors import Unavailable
from memql_operator.kube import Kind, Kube, Object, Outdated, annotations_of

RESTARTED_AT: Final = "kubectl.kubernetes.io/restartedAt"


class Deployer:
    """It replaces a spec whole, since an apply would leave the fields that a hand edit added."""

    def __init__(self, kube: Kube) -> None:
        self.rejected: dict[str, str] = {}
        """What the API server said of each Deployment that it would not take."""
        self._kube = kube
        self._written: dict[str, tuple[Object, object]] = {}

    async def apply(self, wanted: Mapping[str, Object], existing: Mapping[str, Object]) -> None:
        self.rejected = {}
        for name, deployment in wanted.items():
            found = existing.get(name)
            if found and self._written.get(name) == (deployment, _revision(found)):
                continue
            try:
                written = await self._write(deployment, found)
            except Outdated:  # that change brings another pass
                continue
            except Unavailable as error:
                self.rejected[name] = error.message
            else:
                self._written[name] = deployment, _revision(written)

    async def prune(self, wanted: Mapping[str, Object], existing: Mapping[str, Object]) -> None:
        for name in existing.keys() - wanted.keys():
            self._written.pop(name, None)
            with contextlib.suppress(Outdated):
                await self._kube.delete(Kind.DEPLOYMENT, name)

    async def _write(self, deployment: Object, found: Object | None) -> Object:
        if found:
            return await self._kube.replace(Kind.DEPLOYMENT, _over(deployment, found))
        try:
            return await self._kube.create(Kind.DEPLOYMENT, deployment)
        except Outdated:  # it lost the labels that we list it by
            return await self._kube.replace(Kind.DEPLOYMENT, deployment)


def _revision(deployment: Object) -> object:
    metadata = deployment["metadata"]
    return [metadata.get(key) for key in ("uid", "generation", "labels", "ownerReferences")]


def _over(deployment: Object, found: Object) -> Object:
    """Keeps the Deployment's annotations, and the mark of a `kubectl rollout restart`."""
    template = deployment["spec"]["template"]
    marks = annotations_of(template)
    if restarted := annotations_of(found["spec"]["template"]).get(RESTARTED_AT):
        marks[RESTARTED_AT] = restarted
    template = {**template, "metadata": {**template["metadata"], "annotations": marks}}
    return {
        **deployment,
        "metadata": {**deployment["metadata"], "annotations": annotations_of(found)},
        "spec": {**deployment["spec"], "template": template},
    }
