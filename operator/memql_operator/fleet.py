"""What the engines are really doing, from their pods and their heartbeats."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Final

from memql.roles import BFF
from memql.store.programs import ProgramSource
from memql.store.replicas import Replica
from memql_operator.conditions import Finding, Reason
from memql_operator.installation import CONNECTOR_LABEL, ROLE_LABEL, Installation
from memql_operator.kube import Object, annotations_of, condition_of, name_of, unschedulable
from memql_operator.secrets import Keyring
from memql_operator.snapshot import Snapshot
from memql_operator.workloads import SECRETS_ANNOTATION, deployment_name

STARTING: Final = {None, "ContainerCreating", "PodInitializing"}


@dataclass(frozen=True)
class Fleet:
    installation: Installation
    snapshot: Snapshot
    wanted: Mapping[str, Object]
    """The Deployments as rendered, by name."""
    rejected: Mapping[str, str]
    """What the API server said of those that it would not take."""
    replicas: Sequence[Replica]
    sources: Mapping[str, ProgramSource]
    """Recent programs, by digest."""
    keyrings: Mapping[str, Keyring]
    """Recent keyrings, by revision."""

    def absence(self, role: str, connector: str | None = None) -> Finding | None:
        """Why no pod of a role is at work, or None if one is."""
        if any(replica.program for replica in self.at_work(role, connector)):
            return None
        if self.installation.role(role).replicas == 0:
            return Finding(Reason.SCALED_TO_ZERO, f"roles.{role}.replicas is 0; raise it")
        starting = Finding(Reason.PROGRESSING, f"waiting for a {role} pod to start")
        return self.trouble(role, connector) or starting

    def trouble(self, role: str, connector: str | None = None) -> Finding | None:
        """What holds back any pod of a role, even while another does the work."""
        name = deployment_name(self.installation, role, connector)
        failure = condition_of(self.snapshot.deployments.get(name), "ReplicaFailure")
        if cause := self.rejected.get(name) or failure.get("message"):
            message = f"Kubernetes refuses the {role} pods: {cause}; check the Helm values"
            return Finding(Reason.PODS_FAILING, message)
        pods = {name_of(pod): pod for pod in self._pods(role, connector)}
        for replica in self.replicas:
            if replica.refusal and replica.pod in pods:
                message = f"the pod {replica.pod} refuses the program: {replica.refusal}"
                return Finding(
                    Reason.ENGINE_REFUSED, f"{message}; fix that, or roll back its image"
                )
        return next(filter(None, (_stuck(role, pod) for pod in pods.values())), None)

    def at_work(self, role: str, connector: str | None = None) -> list[Replica]:
        ready = {
            name_of(pod)
            for pod in self._pods(role, connector)
            if condition_of(pod, "Ready").get("status") == "True"
        }
        return [replica for replica in self.replicas if replica.pod in ready]

    def has_current_secrets(self, role: str, connector: str | None = None) -> bool:
        """Whether every pod that is not stopping was started with the Secrets as they are now."""
        deployment = self.wanted[deployment_name(self.installation, role, connector)]
        wanted = annotations_of(deployment["spec"]["template"])[SECRETS_ANNOTATION]
        pods = self._pods(role, connector)
        return all(annotations_of(pod).get(SECRETS_ANNOTATION) == wanted for pod in pods)

    def serves(self, part: Callable[[ProgramSource], object], source: ProgramSource) -> bool:
        """Whether every engine has this part of a program, whatever else it has yet to load."""
        digests = {replica.program for replica in self.replicas if replica.program}
        return all(d in self.sources and part(self.sources[d]) == part(source) for d in digests)

    def verifies(self, connector: str, keys: Sequence[str]) -> bool:
        rings = (self.keyrings.get(r.keys_revision or "", Keyring()) for r in self.at_work(BFF))
        return all(set(keys) <= set(ring.keys.get(connector, ())) for ring in rings)

    def _pods(self, role: str, connector: str | None) -> Iterator[Object]:
        for pod in self.snapshot.pods.values():
            labels = pod["metadata"]["labels"]
            ended = "deletionTimestamp" in pod["metadata"] or pod["status"].get("phase") == "Failed"
            if not ended and (labels.get(ROLE_LABEL), labels.get(CONNECTOR_LABEL)) == (
                role,
                connector,
            ):
                yield pod


def _stuck(role: str, pod: Object) -> Finding | None:
    if cause := unschedulable(pod):
        message = f"a {role} pod cannot be scheduled: {cause}; check roles.{role} against the nodes"
        return Finding(Reason.UNSCHEDULABLE, message)
    for container in pod["status"].get("containerStatuses", ()):
        reason = container.get("state", {}).get("waiting", {}).get("reason")
        if reason not in STARTING:
            message = f"a {role} pod is in {reason}; see `kubectl describe pod {name_of(pod)}`"
            return Finding(Reason.PODS_FAILING, message)
    return None
