"""The ceilings on every goal. Whoever asks, and then the Spine, can only lower them."""

from decimal import Decimal

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from memql.models.budgets import Ceilings


class GoalSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MEMQL_GOAL_", env_ignore_empty=True)

    token_budget: int = Field(default=1_000_000, ge=1)
    cost_ceiling: Decimal = Field(default=Decimal(), ge=0)
    """In the unit of the providers' prices. Zero is none."""
    wall_clock_ms: int = Field(default=7_200_000, ge=1)
    max_model_calls: int = Field(default=96, ge=1)
    max_retries: int = Field(default=3, ge=1)
    max_events: int = Field(default=5000, ge=1)
    """Operations of its recipes, and calls of tools and constructs."""
    max_open: int = Field(default=20, ge=1)
    """Unfinished goals of one user."""

    @property
    def ceilings(self) -> Ceilings:
        return Ceilings(**self.model_dump(exclude={"max_open"}))
