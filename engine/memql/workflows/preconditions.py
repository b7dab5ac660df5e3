"""An automation's preconditions, and the account of one that was missed."""

from typing import Final
from uuid import UUID

from memql.errors import Conflict, MemqlError
from memql.language.constructs import Automation, Precondition
from memql.language.scope import Scope
from memql.language.values import Payload

TOPIC: Final = "healing.precondition.missed"


class Missed(Conflict):
    def __init__(self, automation: Automation, precondition: Precondition) -> None:
        super().__init__(
            "precondition_missed",
            f"{automation.name} did not run: its precondition {precondition.name} does not hold",
            precondition=precondition.name,
        )
        self._precondition = precondition

    def account(self, name: str, run_id: UUID, trigger: Payload) -> Payload:
        """The payload that is published under `TOPIC`."""
        return {
            "automationName": name,
            "runId": str(run_id),
            "preconditionId": self._precondition.name,
            "check": self._precondition.source,
            "literal": self._precondition.literal,
            "description": self._precondition.description,
            "triggerTopic": trigger["topic"],
            "triggerPayload": trigger["payload"],
        }


def require(automation: Automation, scope: Scope) -> None:
    for precondition in automation.preconditions:
        try:
            holds = precondition.check(scope)
        except MemqlError as error:
            raise Missed(automation, precondition) from error
        if not holds:
            raise Missed(automation, precondition)
