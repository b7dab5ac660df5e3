"""The ceilings on automations."""

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from memql.workflows.interpreter import MAX_STEPS


class AutomationSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MEMQL_AUTOMATION_", env_ignore_empty=True)

    max_steps: int = Field(default=MAX_STEPS, ge=1)
    """Calls, loop iterations and thousands of expression nodes, in a run and its children."""
    step_seconds: float = Field(default=900, gt=0)
    """How long one builtin or action may take."""
    max_chain_depth: int = Field(default=16, ge=1)
    """How many runs may follow from one another, each fired by an event of the last."""
    max_loop_runs: int = Field(default=1000, ge=1)
    """How often one chain may come back to an automation. Depth alone lets a loop fan out."""
    concurrency: int = Field(default=32, ge=1)
    """Triggered runs of one automation on one replica. More events wait; a tick is skipped."""
    history_days: float = Field(default=7, gt=0, le=36500)
    """How long a finished run is kept."""
