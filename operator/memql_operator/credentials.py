"""What the operator reads in a Connector's Secret: whether it is enough, and its webhook keys."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from memql.connectors.registry import connector_type
from memql.resources.connector import ConnectorSpec
from memql_operator.conditions import Finding, Reason
from memql_operator.installation import Installation
from memql_operator.snapshot import Snapshot


@dataclass(frozen=True)
class Credentials:
    secret: str | None = None
    """The Secret that the drain may mount."""
    lack: Finding | None = None
    webhook_keys: Sequence[str] = field(default=(), repr=False)


def credentials(installation: Installation, snapshot: Snapshot, spec: ConnectorSpec) -> Credentials:
    served = connector_type(spec.type)
    needed = served.secret_keys(spec)
    if spec.secret_ref is None:
        message = f"it needs a Secret with {', '.join(needed)}; name one in spec.secretRef"
        return Credentials(lack=Finding(Reason.SECRET_MISSING, message) if needed else None)

    name = spec.secret_ref.name
    if name in installation.own_secrets:
        message = f"the Secret {name} belongs to the installation; give the Connector its own"
        return Credentials(lack=Finding(Reason.SECRET_RESERVED, message))
    data = snapshot.secret(name)
    if data is None:
        keys = f" with the keys {', '.join(needed)}" if needed else ""
        message = f"the Secret {name} does not exist; create it{keys}"
        return Credentials(lack=Finding(Reason.SECRET_MISSING, message))

    missing = [key for key in needed if not data.get(key)]
    message = f"the Secret {name} has no value for {', '.join(missing)}; add it"
    return Credentials(
        secret=name,
        lack=Finding(Reason.SECRET_INCOMPLETE, message) if missing else None,
        webhook_keys=served.webhook_keys(spec, data) if served.webhook(spec) else (),
    )
