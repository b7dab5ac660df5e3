"""What the recovery recipe is told about a failure, and which of its choices can stand."""

from dataclasses import dataclass
from typing import Final, Literal, TypeAlias, get_args

from memql.errors import MemqlError, Unavailable
from memql.language.values import Payload, Value, is_number
from memql.models.endpoints import NOT_CONFIGURED
from memql.models.messages import OUTPUT_INVALID
from memql.workflows.interpreter import Halt

Act: TypeAlias = Literal["retry", "repair", "replan", "ask", "fail"]

TOOL_UNKNOWN: Final = "tool_unknown"
LONGEST_PAUSE: Final = 3600
_SYMPTOMS: Final = {
    **dict.fromkeys((OUTPUT_INVALID, TOOL_UNKNOWN), "contract"),
    **dict.fromkeys((NOT_CONFIGURED, "model_refused", "destination_unknown"), "environment"),
    "effect_uncertain": "human",
}


@dataclass(frozen=True)
class Situation:
    error: MemqlError
    route: str
    retries: int
    max_retries: int
    is_repeatable: bool | None
    """Whether the step can safely be taken again. None where no one step failed."""
    can_replan: bool

    def facts(self) -> Payload:
        return described(self.error) | {
            "route": self.route,
            "retriesSpent": self.retries,
            "maxRetries": self.max_retries,
            "retryAfter": self.error.details.get("retryAfter", 0),
            "hasGoal": True,
        }

    def allowed(self, choice: Value) -> Payload:
        """The choice, or `fail` where it would pass the budget or repeat a change."""
        act = choice.get("act") if isinstance(choice, dict) else None
        seconds = choice.get("retrySeconds", 1) if act == "retry" else 1
        if act not in get_args(Act) or not (is_number(seconds) and 1 <= seconds <= LONGEST_PAUSE):
            raise Halt(
                "spine_invalid",
                f"after {self.error.code}, the recovery recipe must return an act "
                f"({', '.join(get_args(Act))}), and any retrySeconds from 1 to {LONGEST_PAUSE}",
            )
        is_possible = self.can_replan if act == "replan" else self.is_repeatable
        is_for_a_person = act == "ask" and self.is_repeatable is not None
        if not (is_for_a_person or (is_possible and self.retries < self.max_retries)):
            return {"act": "fail"}
        return {"act": act, "retrySeconds": int(seconds)} if act == "retry" else {"act": act}


def described(error: MemqlError) -> Payload:
    otherwise = "transient" if isinstance(error, Unavailable) else "plan"
    symptom = _SYMPTOMS.get(error.code, otherwise)
    return {"symptom": symptom, "code": error.code, "message": error.message}
