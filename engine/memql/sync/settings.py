"""The `MEMQL_SYNC_*` settings."""

import random

from pydantic import Field, PositiveFloat, PositiveInt
from pydantic_settings import BaseSettings, SettingsConfigDict


class SyncSettings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="MEMQL_SYNC_", env_ignore_empty=True, allow_inf_nan=False
    )

    enabled: bool = True
    """False stops the outbox's delivery, and nothing else."""
    poll_seconds: PositiveFloat = 1
    """How often to look for work that no hint announced."""
    batch_size: PositiveInt = 1000
    """The most outbox entries in one claim."""
    outbox_max_attempts: PositiveInt = 12
    """With the default backoff, about half an hour of failures."""
    inbound_max_attempts: PositiveInt = 12
    backoff_base_seconds: float = Field(default=1, gt=0, le=86_400)
    backoff_max_seconds: float = Field(default=900, gt=0, le=86_400)
    claim_ttl_seconds: float = Field(default=120, ge=1)
    """The ceiling on a claim, which otherwise just outlasts the connector's timeout."""
    outbox_keep_hours: float = Field(default=24, gt=0, le=876_000)
    """For delivered and superseded entries."""
    inbound_keep_hours: float = Field(default=72, gt=0, le=876_000)
    """For processed requests, and so for recognising a redelivery."""
    inbound_failed_keep_hours: float = Field(default=720, gt=0, le=876_000)
    """For requests that are no longer tried, and that nobody has requeued."""

    def backoff(self, failures: int) -> float:
        """Seconds. The jitter is too small to hide the doubling."""
        doubled = self.backoff_base_seconds * 2.0 ** min(failures - 1, 60)
        return min(doubled, self.backoff_max_seconds) * random.uniform(0.85, 1)
