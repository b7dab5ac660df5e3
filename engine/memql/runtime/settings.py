"""The settings of an engine process. Sync and workflows have groups of their own."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, SecretStr, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MEMQL_", env_ignore_empty=True)

    database_url: SecretStr | None = None
    database_connections: int = Field(default=12, ge=4)
    """The pool's ceiling. The write path keeps one while it is busy."""
    port: int = Field(default=8080, ge=0, le=65535)
    log_level: Literal["debug", "info", "warning", "error"] | None = None

    owner_key: SecretStr | None = None
    oidc_issuer: str | None = Field(default=None, pattern="^https?://")
    oidc_audience: str | None = None
    oidc_role_claim: str = "memql_role"
    oidc_default_role: Literal["developer", "admin", "writer", "reader"] = "reader"
    """For a token without the role claim."""
    oidc_absence_days: float = Field(default=7, ge=0.01, le=36500)
    """How long after a user's last token the work that they began may go on."""

    secret_dir: Path | None = None
    """In a drain, where its Connector's Secret is mounted."""
    pipeline_secret_dir: Path | None = None
    """In an agent, where the Secrets of sources and channels are mounted, each in a folder."""
    webhook_keys_file: Path | None = None

    variables: dict[str, str] = {}
    """What `var(name)` reads."""
    secrets: dict[str, SecretStr] = {}
    """What `secret(name)` reads."""

    @model_validator(mode="after")
    def _oidc_is_whole(self) -> Self:
        if (self.oidc_issuer is None) != (self.oidc_audience is None):
            raise ValueError("set both MEMQL_OIDC_ISSUER and MEMQL_OIDC_AUDIENCE, or neither")
        return self
