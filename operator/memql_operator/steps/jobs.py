"""Renders a step's Job and its Secret.

The containers run one after another: the clone, the services (which stay up), the command, and
the collector. Each sees only its own keys of the Secret, and they share no process namespace.
"""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Final

from memql.pipelines.intents import Intent
from memql.pipelines.steps import Service
from memql_operator.installation import ROLE_LABEL, Installation
from memql_operator.kube import Object, name_of, owner_reference
from memql_operator.secrets import secret
from memql_operator.snapshot import STEP_SECRET_TYPE
from memql_operator.workloads import PORT

STEP: Final = "step"
"""The role."""
CLONE: Final = "clone"
COMMAND: Final = "command"
COLLECT: Final = "collect"
"""Containers. The Secret's key for the first and for the last has the same name."""
SERVICE: Final = "service-"
WORKSPACE: Final = "/workspace"
JOB_LABEL: Final = "batch.kubernetes.io/job-name"
STOP_SECONDS: Final = 2
SERVICE_SECONDS: Final = 180
IDENTITY: Final = ("runAsUser", "runAsGroup", "runAsNonRoot")

END_OF_OUTPUT: Final = "[memql: end of output]"
# With one stream, the log keeps the order in which its lines were written. containerd may drop
# what its pipes still hold when a container exits, so more blanks than fit in them come last.
RUN: Final = f'"$@" 2>&1; code=$?; printf "{END_OF_OUTPUT}%200000s" ""'
# The collector is not the image's user.
SHARE: Final = f"chmod -R a+rX {WORKSPACE} 2>/dev/null"
# Kubernetes starts the collector only after an exit with 0, so the real code goes in a message.
TELL: Final = "echo $code >/dev/termination-log"


def job_name(intent: Intent) -> str:
    """The same for whoever computes it. Each attempt is a run of its own."""
    digest = hashlib.sha256(f"{intent.run} {intent.step.key}".encode()).hexdigest()
    return f"{intent.step.key.replace('.', '-')[:40]}-{digest[:12]}"


def step_labels(installation: Installation) -> dict[str, str]:
    return {**installation.labels, ROLE_LABEL: STEP}


def step_secret(installation: Installation, job: Object, values: Mapping[str, str]) -> Object:
    """The Job owns it, so it goes when the Job does."""
    body = secret(installation, name_of(job), **values)
    owner = owner_reference("batch/v1", "Job", job)
    body["metadata"] |= {"labels": step_labels(installation), "ownerReferences": [owner]}
    return {**body, "type": STEP_SECRET_TYPE, "immutable": True}


@dataclass(frozen=True)
class JobRenderer:
    installation: Installation
    intent: Intent

    def job(self, owner: Mapping[str, object]) -> Object:
        """Suspended, so that nothing runs before the database knows of this very Job.

        It has no time to live: only the operator deletes it, once the outcome is stored.
        """
        labels = {
            **step_labels(self.installation),
            "memql.io/pipeline": self.intent.pipeline,
            "memql.io/run": str(self.intent.run),
        }
        annotations = {
            "memql.io/step": self.intent.step.key,
            "kubectl.kubernetes.io/default-container": COMMAND,
            "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
        }
        return {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {
                "name": job_name(self.intent),
                "labels": labels,
                "ownerReferences": [owner],
            },
            "spec": {
                "suspend": True,
                "backoffLimit": 0,
                "podReplacementPolicy": "Failed",
                "template": {
                    "metadata": {"labels": labels, "annotations": annotations},
                    "spec": self._pod(),
                },
            },
        }

    def _pod(self) -> Object:
        installation, step = self.installation, self.intent.step
        placement = installation.role(STEP)
        containers = [
            *([self._clone()] if self.intent.source else []),
            *map(self._service, step.services),
            self._command(),
            *([self._collector()] if step.artifacts else []),
        ]
        platform = {"kubernetes.io/arch": step.platform.partition("/")[2]} if step.platform else {}
        pulling = [{"name": step.image_pull_secret}] if step.image_pull_secret else []
        left_out = IDENTITY if installation.steps.image_user else ()
        return {
            "restartPolicy": "Never",
            # On the pod, the kubelet enforces it and keeps the log. The Job's would delete the pod.
            "activeDeadlineSeconds": math.ceil(step.timeout_seconds),
            "terminationGracePeriodSeconds": STOP_SECONDS,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "securityContext": {
                key: value
                for key, value in installation.pod_security_context.items()
                if key not in left_out
            },
            "imagePullSecrets": [*pulling, *installation.pull_secrets],
            "nodeSelector": {**placement.node_selector, **platform},
            "tolerations": placement.tolerations,
            "affinity": placement.affinity,
            "initContainers": containers[:-1],
            "containers": containers[-1:],
            "volumes": [{"name": name, "emptyDir": {}} for name in ("workspace", "tmp", "private")],
        }

    def _command(self) -> Object:
        step, image_user = self.intent.step, self.installation.steps.image_user
        hand_over = [SHARE, TELL] if image_user else [TELL]
        script = "; ".join([RUN, *(hand_over if step.artifacts else ["exit $code"])])
        plain = {
            **({} if image_user else {"HOME": "/tmp"}),
            # A volume's top folder is root's, and git distrusts a repository that another owns.
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": "safe.directory",
            "GIT_CONFIG_VALUE_0": WORKSPACE,
            **self.intent.environment(),
        }
        asked = {
            **({"memory": f"{step.memory_mib}Mi"} if step.memory_mib else {}),
            **({"cpu": f"{step.cpu_milli}m"} if step.cpu_milli else {}),
        }
        usual = self.installation.role(STEP).resources
        return {
            **self._theirs(COMMAND, step.image),
            "command": _literal("/bin/sh", "-c", script, "step", *step.argv),
            "workingDir": WORKSPACE,
            "env": [*_variables(plain), *(self._secret(name, name) for name in step.secrets)],
            "resources": {part: usual.get(part, {}) | asked for part in ("requests", "limits")},
            "volumeMounts": _mounts(workspace=WORKSPACE, tmp="/tmp"),
        }

    def _service(self, service: Service) -> Object:
        container = {
            **self._theirs(SERVICE + service.name, service.image),
            "restartPolicy": "Always",
            "env": _variables(service.env),
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }
        if service.ready:
            container["startupProbe"] = {
                "exec": {"command": _literal("/bin/sh", "-c", service.ready)},
                "periodSeconds": 1,
                "timeoutSeconds": 5,
                "failureThreshold": SERVICE_SECONDS,
            }
        return container

    def _clone(self) -> Object:
        assert self.intent.source and self.intent.trigger.sha
        return self._ours(CLONE, self.intent.source.url, self.intent.trigger.sha)

    def _collector(self) -> Object:
        url = f"http://{self.installation.release}-api:{PORT}"
        return self._ours(COLLECT, url, json.dumps(self.intent.step.artifacts))

    def _theirs(self, name: str, image: str) -> Object:
        if self.installation.steps.image_user:
            limits = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["NET_RAW"]}}
        else:
            limits = {**self.installation.security_context, "readOnlyRootFilesystem": False}
        resources = self.installation.role(STEP).resources
        return {"name": name, "image": image, "securityContext": limits, "resources": resources}

    def _ours(self, name: str, *arguments: str) -> Object:
        installation = self.installation
        identity = {k: v for k, v in installation.pod_security_context.items() if k in IDENTITY}
        return {
            "name": name,
            "image": installation.image,
            "imagePullPolicy": installation.pull_policy,
            "command": ["python", "-m", f"memql_operator.steps.{name}"],
            "args": _literal(WORKSPACE, *arguments),
            "env": [self._secret("CREDENTIAL", name)],
            "resources": installation.role(STEP).resources,
            "securityContext": identity | installation.security_context,
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": _mounts(workspace=WORKSPACE, private="/tmp"),
        }

    def _secret(self, variable: str, key: str) -> Object:
        source = {"secretKeyRef": {"name": job_name(self.intent), "key": key}}
        return {"name": variable, "valueFrom": source}


def _literal(*words: str) -> list[str]:
    """The kubelet would replace `$(NAME)` with a variable, and `$$` with `$`."""
    return [word.replace("$", "$$") for word in words]


def _variables(values: Mapping[str, str]) -> list[Object]:
    return [{"name": name, "value": _literal(value)[0]} for name, value in values.items()]


def _mounts(**paths: str) -> list[Object]:
    return [{"name": name, "mountPath": path} for name, path in paths.items()]
