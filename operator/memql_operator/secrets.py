"""The Secrets that the operator writes. They have no owner, so they outlive an uninstall."""

import base64
import hashlib
import json
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final, Self

import msgspec

from memql_operator.installation import Installation
from memql_operator.kube import Object

KEYS_FILE: Final = "keys.json"
"""What bff reads: the revision, and each connector's accepted keys."""


def generated(installation: Installation) -> list[Object]:
    """With new random values. Only those that do not exist yet are to be created."""
    keyed = installation.owner_secret, installation.artifact_volume
    made = [secret(installation, name, key=secrets.token_urlsafe(32)) for name in keyed]
    if installation.bundled_database:
        name, password = installation.database_secret, secrets.token_urlsafe(32)
        uri = f"postgresql://memql:{password}@{name}.{installation.namespace}.svc:5432/memql"
        made.append(secret(installation, name, password=password, uri=uri))
    return made


def fingerprint(secret: Object | None) -> str:
    """Changes with the content. The uid salts it, since it is shown on pods."""
    if secret is None:
        return "missing"
    content = json.dumps([secret["metadata"]["uid"], secret.get("data")], sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Keyring:
    """The webhook keys of every connector."""

    revision: str = ""
    keys: dict[str, list[str]] = field(default_factory=dict, repr=False)
    retiring: dict[str, dict[str, float]] = field(default_factory=dict, repr=False)
    """Those of `keys` that have left their Secret, each with the Unix time at which it ends."""

    @classmethod
    def read(cls, data: Mapping[str, str] | None) -> Self:
        try:
            return msgspec.json.decode((data or {}).get(KEYS_FILE, ""), type=cls)
        except msgspec.DecodeError:  # missing, or edited by hand: it is ours to write anew
            return cls()

    def rotated(self, live: Mapping[str, Sequence[str]], now: float, grace: float) -> "Keyring":
        """A replaced key lasts `grace` more seconds, for the webhooks already signed with it."""
        keys, retiring = {}, {}
        for connector, current in live.items():
            known = self.retiring.get(connector, {})
            left = (key for key in self.keys.get(connector, ()) if key not in current)
            ends = {key: end for key in left if (end := known.get(key, now + grace)) > now}
            if ends:
                retiring[connector] = ends
            if current or ends:
                keys[connector] = [*current, *ends]
        unchanged = self.revision and keys == self.keys
        return Keyring(self.revision if unchanged else secrets.token_hex(8), keys, retiring)

    def as_secret(self, installation: Installation) -> Object:
        content = {KEYS_FILE: msgspec.json.encode(self).decode()}
        return secret(installation, installation.webhook_secret, **content)


def secret(installation: Installation, name: str, /, **data: str) -> Object:
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "labels": installation.labels},
        "data": {key: base64.b64encode(text.encode()).decode() for key, text in data.items()},
    }
