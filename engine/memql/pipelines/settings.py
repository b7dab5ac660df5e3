"""The settings of pipelines."""

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict


class PipelineSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MEMQL_PIPELINE_", env_ignore_empty=True)

    history_days: float = Field(default=30, gt=0, le=36_500)
    """How long a finished run is kept, with its logs and the artifacts that nothing pins."""
