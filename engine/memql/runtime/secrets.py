"""Where an engine finds credentials: in mounted files, or as `memql dev` read them."""

import contextlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final, Protocol

from memql.connectors.registry import connector_type
from memql.language.values import Payload, decode_json
from memql.resources.connector import ConnectorSpec

REREAD_SECONDS: Final = 0.25


class Secrets(Protocol):
    def of(self, connector: str) -> Mapping[str, str]:
        """Its Secret, or nothing."""

    def webhook_keys(self, connector: str) -> Sequence[str]: ...

    def named(self, secret: str) -> Mapping[str, str] | None:
        """One that a Pipeline refers to."""

    @property
    def keys_revision(self) -> str | None: ...


class MountedSecrets:
    """A drain mounts its own Connector's Secret, `agent` those of Pipelines, `bff` webhook keys."""

    def __init__(
        self, secret_dir: Path | None, keys_file: Path | None, pipeline_dir: Path | None = None
    ) -> None:
        self._pipeline_dir = pipeline_dir
        self._secret_dir = secret_dir
        self._keys_file = keys_file
        self._keys: Payload = {}
        self._stale_at = 0.0

    def of(self, connector: str) -> Mapping[str, str]:
        return _values_in(self._secret_dir) if self._secret_dir else {}

    def named(self, secret: str) -> Mapping[str, str] | None:
        return (_values_in(self._pipeline_dir / secret) or None) if self._pipeline_dir else None

    def webhook_keys(self, connector: str) -> Sequence[str]:
        keys: Sequence[str] = self._read_keys().get("keys", {}).get(connector, ())
        return keys

    @property
    def keys_revision(self) -> str | None:
        return self._read_keys().get("revision")

    def _read_keys(self) -> Payload:
        if self._keys_file and time.monotonic() > self._stale_at:
            self._stale_at = time.monotonic() + REREAD_SECONDS
            with contextlib.suppress(FileNotFoundError):
                self._keys = decode_json(self._keys_file.read_bytes())
        return self._keys


@dataclass
class GivenSecrets:
    specs: Mapping[str, ConnectorSpec] = field(default_factory=dict)
    secrets: Mapping[str, Mapping[str, str]] = field(default_factory=dict, repr=False)
    keys_revision: str | None = None

    def of(self, connector: str) -> Mapping[str, str]:
        spec = self.specs.get(connector)
        return self.secrets.get(spec.secret_ref.name, {}) if spec and spec.secret_ref else {}

    def named(self, secret: str) -> Mapping[str, str] | None:
        return self.secrets.get(secret)

    def webhook_keys(self, connector: str) -> Sequence[str]:
        spec = self.specs.get(connector)
        return connector_type(spec.type).webhook_keys(spec, self.of(connector)) if spec else ()


def _values_in(folder: Path) -> dict[str, str]:
    files = (file for file in folder.glob("*") if file.is_file())
    return {file.name: file.read_text(errors="replace") for file in files}
