"""The conditions that resources show, and the reasons that they give."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Final

from memql.resources.conditions import Condition
from memql_operator.kube import Object, condition_of

LONGEST_MESSAGE: Final = 1000


class Reason(enum.StrEnum):
    SERVING = "Serving"
    CREDENTIALS_FOUND = "CredentialsFound"
    PAUSED = "Paused"
    PROGRESSING = "Progressing"
    """Accepted, and on its way to the engines."""
    REFUSED = "Refused"
    ENGINE_REFUSED = "EngineRefused"
    """The build of an engine, or of the operator, refuses a program that another accepted."""
    DATABASE_UNAVAILABLE = "DatabaseUnavailable"
    UNSCHEDULABLE = "Unschedulable"
    PODS_FAILING = "PodsFailing"
    SCALED_TO_ZERO = "ScaledToZero"
    SECRET_MISSING = "SecretMissing"
    SECRET_INCOMPLETE = "SecretIncomplete"
    SECRET_RESERVED = "SecretReserved"
    BIND_FAILED = "BindFailed"
    CONCEPT_NOT_SYNCED = "ConceptNotSynced"
    SYNC_FAILING = "SyncFailing"
    READER_ROLE_MISSING = "ReaderRoleMissing"
    NAME_TAKEN = "NameTaken"
    VIEW_IN_USE = "ViewInUse"
    VIEW_HAS_DEPENDENTS = "ViewHasDependents"
    VIEW_FAILED = "ViewFailed"
    PIPELINE_MISSING = "PipelineMissing"
    STEP_WAITING = "StepWaiting"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    CANCELLED = "Cancelled"


STALLING: Final = {
    Reason.REFUSED,
    Reason.ENGINE_REFUSED,
    Reason.SECRET_RESERVED,
    Reason.FAILED,
    Reason.CANCELLED,
}
"""Waiting will not mend these."""
HEALTHY: Final = {Reason.SERVING, Reason.CREDENTIALS_FOUND, Reason.SUCCEEDED}


@dataclass(frozen=True)
class Finding:
    reason: Reason
    message: str


def conditions(
    body: Object, now: str, judged: Mapping[str, Finding], flags: Mapping[str, Finding | None]
) -> list[Condition]:
    """One of `judged` is true when healthy. One of `flags` is there only while it is true."""
    ready = judged["Ready"]
    flags = {"Stalled": ready if ready.reason in STALLING else None, **flags}
    return [
        *(_condition(body, now, type, f, f.reason in HEALTHY) for type, f in judged.items()),
        *(_condition(body, now, type, f, True) for type, f in flags.items() if f),
    ]


def _condition(body: Object, now: str, type: str, finding: Finding, holds: bool) -> Condition:
    before = condition_of(body, type)
    return Condition(
        type=type,
        status="True" if holds else "False",
        reason=finding.reason,
        message=finding.message[:LONGEST_MESSAGE],
        observed_generation=body["metadata"]["generation"],
        last_transition_time=(
            before["lastTransitionTime"] if before.get("status") == str(holds) else now
        ),
    )
