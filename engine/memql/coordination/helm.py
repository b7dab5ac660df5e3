"""The Helm release that a process belongs to, where it runs in a cluster."""

from pydantic import BaseModel
from pydantic_settings import BaseSettings, SettingsConfigDict


class Release(BaseModel):
    name: str
    namespace: str
    labels: dict[str, str]
    owner: dict[str, str]
    """A reference to an object of the chart's, so that an uninstall takes along what we made."""


class ReleaseSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MEMQL_", env_ignore_empty=True)

    release: Release | None = None
    """Set by the operator."""
