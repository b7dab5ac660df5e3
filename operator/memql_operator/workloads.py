"""Renders the engines' Deployments."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Final

from memql.coordination.helm import Release
from memql.language.constructs import ScheduleTrigger
from memql.language.program import Program
from memql.roles import AGENT, BFF, DRAIN, NODE_ROLES, PLANNER
from memql_operator.installation import ARTIFACTS, CONNECTOR_LABEL, ROLE_LABEL, Installation
from memql_operator.kube import Object
from memql_operator.secrets import KEYS_FILE, fingerprint

SECRETS_ANNOTATION: Final = "memql.io/secrets"
PORT: Final = 8080
SERVE: Final = ("memql", "serve", "--role")
ARTIFACT_DIRECTORY: Final = "/var/lib/memql/artifacts"
UNROUTE_SECONDS: Final = 3
"""How long a stopping bff goes on serving, while Services learn that it is going."""
STOP_SECONDS: Final = 45
LOST_NODE_TAINTS: Final = ("node.kubernetes.io/unreachable", "node.kubernetes.io/not-ready")
LOST_NODE_SECONDS: Final = 30


def placed_roles(program: Program, domain: str | None = None) -> set[str]:
    """The roles that bundles place schedules on: one domain, or all."""
    return {
        automation.trigger.node
        for automation in program.automations.values()
        if isinstance(automation.trigger, ScheduleTrigger)
        and automation.trigger.node
        and not automation.disabled
        and automation.origin != "core"  # those wait for their feature to bring its role
        and domain in (None, automation.domain)
    }


def needed_roles(
    installation: Installation,
    program: Program,
    has_pipelines: bool = False,
    has_goals: bool = False,
) -> set[str]:
    """The roles that get a Deployment. What an installation does not use costs it no pod."""
    always = (role for role in NODE_ROLES if installation.role(role).always)
    used = [AGENT] * has_pipelines + [PLANNER] * has_goals
    return {BFF, *always, *placed_roles(program), *used}


def deployment_name(installation: Installation, role: str, connector: str | None = None) -> str:
    return "-".join(filter(None, (installation.release, role, connector)))


@dataclass
class _Wiring:
    """What one kind of engine is given."""

    args: list[str]
    labels: dict[str, str]
    env: list[Object] = field(default_factory=list)
    volumes: dict[str, Object] = field(default_factory=dict)
    """By their directory under /etc/memql."""
    restart_on: list[str] = field(default_factory=list)
    """The Secrets whose change replaces the pods."""
    settings: list[str] = field(default_factory=list)
    """The Secrets whose keys all become variables."""

    def set(self, **variables: str) -> None:
        self.env += ({"name": name, "value": value} for name, value in variables.items())

    def from_secret(self, variable: str, secret: str, key: str) -> None:
        source = {"secretKeyRef": {"name": secret, "key": key}}
        self.env.append({"name": variable, "valueFrom": source})
        self.restart_on.append(secret)

    def mount(self, directory: str, secret: str, *keys: str) -> None:
        items = {"items": [{"key": key, "path": key} for key in keys]} if keys else {}
        self.volumes[directory] = {"secretName": secret, "optional": True, **items}


@dataclass(frozen=True)
class Renderer:
    installation: Installation
    release: Release
    secrets: Mapping[str, Object]
    agent_secrets: Collection[str] = ()
    """Those of Pipelines' sources and channels."""

    def engine(self, role: str) -> Object:
        wiring = _Wiring([*SERVE, role], {ROLE_LABEL: role})
        self._reach_artifacts(wiring)
        if role == BFF:
            wiring.from_secret("MEMQL_OWNER_KEY", self.installation.owner_secret, "key")
            wiring.mount("webhooks", self.installation.webhook_secret)
            wiring.set(MEMQL_WEBHOOK_KEYS_FILE=f"/etc/memql/webhooks/{KEYS_FILE}")
        if role == AGENT:
            wiring.set(MEMQL_PIPELINE_SECRET_DIR="/etc/memql/pipelines")
            for secret in sorted(self.agent_secrets):
                wiring.mount(f"pipelines/{secret}", secret)
                wiring.restart_on.append(secret)
        return self._engine(role, wiring)

    def drain(self, connector: str, secret: str | None) -> Object:
        args = [*SERVE, DRAIN, "--connector", connector]
        wiring = _Wiring(args, {ROLE_LABEL: DRAIN, CONNECTOR_LABEL: connector})
        if secret:
            wiring.mount("connector", secret)
            wiring.set(MEMQL_SECRET_DIR="/etc/memql/connector")
            wiring.restart_on.append(secret)  # a mounted Secret can lag by over a minute
        return self._engine(DRAIN, wiring)

    def artifact_volume(self) -> Object:
        """The one pod that mounts the volume. It has no way into the database or the cluster."""
        name, server = self.installation.artifact_volume, "memql.effects.artifacts.volume_server"
        wiring = _Wiring(["python", "-m", server, str(PORT)], {ROLE_LABEL: ARTIFACTS})
        wiring.set(MEMQL_ARTIFACT_DIRECTORY=ARTIFACT_DIRECTORY)
        wiring.from_secret("MEMQL_ARTIFACT_VOLUME_KEY", name, "key")
        deployment = self._deployment(ARTIFACTS, wiring)
        deployment["spec"] |= {"replicas": 1, "strategy": {"type": "Recreate"}}
        pod = deployment["spec"]["template"]["spec"]
        pod["automountServiceAccountToken"] = False
        pod["volumes"].append({"name": "data", "persistentVolumeClaim": {"claimName": name}})
        mount = {"name": "data", "mountPath": ARTIFACT_DIRECTORY}
        pod["containers"][0]["volumeMounts"].append(mount)
        return deployment

    def _reach_artifacts(self, wiring: _Wiring) -> None:
        volume, bucket = self.installation.artifact_volume, self.installation.artifacts.s3
        if bucket.url:
            wiring.set(
                MEMQL_ARTIFACT_S3_URL=bucket.url,
                MEMQL_ARTIFACT_S3_ENDPOINT=bucket.endpoint,
                MEMQL_ARTIFACT_S3_REGION=bucket.region,
            )
            for key in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"):
                wiring.from_secret(f"MEMQL_ARTIFACT_S3_{key}", bucket.secret_name, f"AWS_{key}")
        else:
            url = f"http://{volume}.{self.installation.namespace}.svc:{PORT}"
            wiring.set(MEMQL_ARTIFACT_VOLUME_URL=url)
            wiring.from_secret("MEMQL_ARTIFACT_VOLUME_KEY", volume, "key")

    def _engine(self, role: str, wiring: _Wiring) -> Object:
        installation = self.installation
        wiring.env[:0] = ({"name": name, "value": v} for name, v in installation.env.items())
        wiring.from_secret("MEMQL_DATABASE_URL", installation.database_secret, "uri")
        wiring.settings = installation.settings_of(role)
        wiring.restart_on += wiring.settings
        wiring.set(MEMQL_RELEASE=self.release.model_dump_json())
        if installation.ca_secret:
            wiring.mount("database", installation.ca_secret, "ca.crt")
        return self._deployment(role, wiring)

    def _deployment(self, role: str, wiring: _Wiring) -> Object:
        installation = self.installation
        labels = {**installation.engine_labels, **wiring.labels}
        fingerprints = " ".join(fingerprint(self.secrets.get(name)) for name in wiring.restart_on)
        return {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {
                "name": deployment_name(installation, role, labels.get(CONNECTOR_LABEL)),
                "labels": {**labels, "app.kubernetes.io/managed-by": "memql-operator"},
                "ownerReferences": [self.release.owner],
            },
            "spec": {
                "replicas": installation.role(role).replicas,
                "revisionHistoryLimit": 2,
                "strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
                "selector": {"matchLabels": labels},
                "template": {
                    "metadata": {
                        "labels": labels,
                        "annotations": {SECRETS_ANNOTATION: fingerprints},
                    },
                    "spec": self._pod(role, wiring, labels),
                },
            },
        }

    def _pod(self, role: str, wiring: _Wiring, labels: dict[str, str]) -> Object:
        installation, placement = self.installation, self.installation.role(role)
        spread = {
            "maxSkew": 1,
            "topologyKey": "kubernetes.io/hostname",
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": {"matchLabels": labels},
            "matchLabelKeys": ["pod-template-hash"],
        }
        return {
            "serviceAccountName": installation.engine_account,
            "enableServiceLinks": False,
            "terminationGracePeriodSeconds": STOP_SECONDS,
            "securityContext": installation.pod_security_context,
            "imagePullSecrets": installation.pull_secrets,
            "nodeSelector": placement.node_selector,
            "tolerations": _leaving_lost_nodes(placement.tolerations),
            "affinity": placement.affinity,
            "topologySpreadConstraints": [spread],
            "containers": [self._container(role, wiring)],
            "volumes": [
                {"name": "tmp", "emptyDir": {}},
                *({"name": _volume(path), "secret": s} for path, s in wiring.volumes.items()),
            ],
        }

    def _container(self, role: str, wiring: _Wiring) -> Object:
        installation = self.installation
        mounts = ({"name": _volume(d), "mountPath": f"/etc/memql/{d}"} for d in wiring.volumes)
        unroute = {"lifecycle": {"preStop": {"sleep": {"seconds": UNROUTE_SECONDS}}}}
        return {
            "name": "engine",
            "image": installation.image,
            "imagePullPolicy": installation.pull_policy,
            "args": wiring.args,
            "env": wiring.env,
            "envFrom": [{"secretRef": {"name": name}} for name in wiring.settings],
            "ports": [{"name": "http", "containerPort": PORT}],
            "resources": installation.role(role).resources,
            "securityContext": installation.security_context,
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "startupProbe": _probe("/healthz", period=1, failures=300),
            "livenessProbe": _probe("/healthz", period=10, failures=6),
            "readinessProbe": _probe("/readyz", period=1, failures=5),
            "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}, *mounts],
            **(unroute if role == BFF else {}),
        }


def _volume(directory: str) -> str:
    """A Secret's name may be too long for a volume's, or have dots."""
    top, _, below = directory.partition("/")
    return f"{top}-{hashlib.sha256(below.encode()).hexdigest()[:12]}" if below else top


def _leaving_lost_nodes(tolerations: list[Object]) -> list[Object]:
    """Engines are fenced, so there is no need to wait the usual five minutes to replace one."""
    brief = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": LOST_NODE_SECONDS}
    given = {toleration.get("key") for toleration in tolerations}
    return [*tolerations, *({"key": key, **brief} for key in LOST_NODE_TAINTS if key not in given)]


def _probe(path: str, period: int, failures: int) -> Object:
    return {
        "httpGet": {"path": path, "port": "http"},
        "periodSeconds": period,
        "timeoutSeconds": 5,
        "failureThreshold": failures,
    }
