"""The part of a status that every resource has."""

from typing import Literal

from pydantic import Field

from memql.resources.base import Status


class Condition(Status):
    type: str
    status: Literal["True", "False", "Unknown"]
    reason: str
    message: str
    observed_generation: int
    last_transition_time: str = Field(json_schema_extra={"format": "date-time"})


class ResourceStatus(Status):
    observed_generation: int = -1
    """The generation that this status describes."""
    conditions: list[Condition] = Field(
        default=[],
        json_schema_extra={
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["type"],
        },
    )
    """`Ready` is always there. `Stalled` is there while a person has to act."""
