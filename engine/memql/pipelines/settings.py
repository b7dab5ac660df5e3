"""The `MEMQL_PIPELINE_*` settings."""

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from memql.effects.settings import Seconds


class PipelineSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MEMQL_PIPELINE_", env_ignore_empty=True)

    history_days: float = Field(default=30, gt=0, le=36_500)
    """How long a finished run is kept, with its logs and the artifacts that nothing pins."""
    request_seconds: Seconds = 15
    """The ceiling on a request to GitHub or to a channel."""
    allow_loopback: bool = False
    """Whether either may be plain HTTP, at a loopback address."""
