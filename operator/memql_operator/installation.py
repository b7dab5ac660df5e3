"""What the chart tells the operator about its release."""

from typing import Any, Final, Literal

from pydantic import Field

from memql.resources.base import Model

ROLE_LABEL: Final = "memql.io/role"
CONNECTOR_LABEL: Final = "memql.io/connector"
ARTIFACTS: Final = "artifacts"
"""The role of the pod that serves the artifact volume."""


class Role(Model):
    replicas: int = 1
    resources: dict[str, Any] = Field(default_factory=dict)
    node_selector: dict[str, str] = Field(default_factory=dict)
    tolerations: list[dict[str, Any]] = Field(default_factory=list)
    affinity: dict[str, Any] = Field(default_factory=dict)
    env_secrets: list[str] = Field(default_factory=list)
    """Secrets whose keys are settings of this role alone."""
    always: bool = False
    """Whether it runs even while nothing needs it."""


class Steps(Model):
    at_once: int = 32
    schedule_seconds: int = 600
    pull_seconds: int = 60
    image_user: bool = False


class Volume(Model):
    size: str = "20Gi"
    storage_class_name: str = ""


class Bucket(Model):
    url: str = ""
    endpoint: str = ""
    region: str = ""
    secret_name: str = ""


class Artifacts(Model):
    volume: Volume = Volume()
    s3: Bucket = Field(default=Bucket(), alias="s3")


class Installation(Model):
    release: str
    namespace: str
    image: str
    pull_policy: Literal["Always", "IfNotPresent", "Never"]
    pull_secrets: list[dict[str, str]]
    database_secret: str
    bundled_database: bool
    ca_secret: str
    env: dict[str, str]
    env_secrets: list[str]
    roles: dict[str, Role]
    steps: Steps = Steps()
    artifacts: Artifacts = Artifacts()
    webhook_key_grace_seconds: int
    pod_security_context: dict[str, Any]
    security_context: dict[str, Any]

    @property
    def owner_secret(self) -> str:
        return f"{self.release}-owner"

    @property
    def webhook_secret(self) -> str:
        return f"{self.release}-webhook-keys"

    @property
    def reader_secret(self) -> str:
        return f"{self.release}-reader"

    @property
    def artifact_volume(self) -> str:
        """Names the claim, and the Deployment, Service and Secret with which it is served."""
        return f"{self.release}-{ARTIFACTS}"

    @property
    def engine_account(self) -> str:
        return f"{self.release}-engine"

    @property
    def own_secrets(self) -> set[str]:
        """No resource may name these: whoever can write a Connector could send them anywhere."""
        generated = (
            self.owner_secret,
            self.webhook_secret,
            self.database_secret,
            self.reader_secret,
            self.artifact_volume,
        )
        given = self.ca_secret, self.artifacts.s3.secret_name
        pulling = (secret["name"] for secret in self.pull_secrets)
        of_roles = (name for role in self.roles.values() for name in role.env_secrets)
        return {*generated, *pulling, *given, *self.env_secrets, *of_roles}

    @property
    def labels(self) -> dict[str, str]:
        return {"app.kubernetes.io/name": "memql", "app.kubernetes.io/instance": self.release}

    @property
    def engine_labels(self) -> dict[str, str]:
        return {**self.labels, "app.kubernetes.io/component": "engine"}

    def settings_of(self, role: str) -> list[str]:
        """The Secrets whose keys become a role's variables."""
        return [*self.env_secrets, *self.role(role).env_secrets]

    def role(self, name: str) -> Role:
        own = self.roles.get(name, Role())
        given = {field: getattr(own, field) for field in own.model_fields_set}
        return self.roles.get("default", Role()).model_copy(update=given)
