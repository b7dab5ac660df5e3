"""What a native operation can learn about the step that called it."""

from contextvars import ContextVar
from dataclasses import dataclass
from uuid import UUID


@dataclass(frozen=True, slots=True)
class CurrentStep:
    run: UUID
    operation: str
    """The same across retries and resumes."""
    is_personal: bool
    """Whether the run began in a user's own automation, and not in an installed bundle."""


current_step: ContextVar[CurrentStep | None] = ContextVar("current_step", default=None)
