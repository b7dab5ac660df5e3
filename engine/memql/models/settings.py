"""The ceilings on one call to a model."""

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict


class ModelSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MEMQL_MODEL_", env_ignore_empty=True)

    seconds: float = Field(default=120, gt=0, le=3600)
    """How long one provider may take to answer."""
    concurrency: int = Field(default=8, ge=1)
    """Calls to one provider from one replica. More wait their turn."""
