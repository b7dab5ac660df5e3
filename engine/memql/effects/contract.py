"""What an effect supplies so that the ledger can carry it out at most once."""

import abc
import enum
import time
from dataclasses import dataclass
from typing import Literal, TypeAlias

from memql.effects.evidence import Evidence
from memql.errors import Conflict
from memql.language.values import Payload, Value

SideEffect: TypeAlias = Literal["read", "write", "exec"]


class OutcomeUnknown(Exception):
    """The other system may or may not have acted. The message says why nobody knows."""


class Uncertain(Conflict):
    """An unknown outcome that reading back did not settle. Trying again only reads back again."""


@dataclass(frozen=True, slots=True)
class Receipt:
    result: Value


class Finding(enum.Enum):
    """What reading back shows, short of a receipt."""

    UNKNOWN = enum.auto()
    ABSENT = enum.auto()
    """It is not there now. That proves nothing while the attempt could still land."""
    STOPPED = enum.auto()
    """It is not there, and the attempt can no longer land."""
    REPEATABLE = enum.auto()
    """The other system recognises the operation's id, so sending it again is how to find out."""


@dataclass(frozen=True, slots=True)
class Attempt:
    effect_id: str
    """Derived from the operation, and safe to show to the other system."""
    number: int


@dataclass(frozen=True, slots=True)
class Permit:
    """Leave to act: the intent is durable, and no other replica may act until the deadline."""

    attempt: Attempt
    evidence: Evidence
    deadline: float
    """On the monotonic clock."""

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()


@dataclass(kw_only=True)
class Effect(abc.ABC):
    """One bounded operation on another system. Building it checks its arguments and does no I/O."""

    capability: str
    side_effect: SideEffect
    arguments: Payload
    target: str
    """Tells an operator where to look. It is stored, so it holds no secret."""
    seconds: float
    """The ceiling on one attempt, and on one reading back."""

    async def observe(self) -> None:  # noqa: B027
        """Checks the mutable state that acting depends on, and raises if that rules it out."""

    @abc.abstractmethod
    async def act(self, permit: Permit) -> Value:
        """Gives the result as the other system reports it.

        A `MemqlError` promises that trying again is safe. Otherwise raise `OutcomeUnknown`.
        """

    async def read_back(self, attempt: Attempt) -> Receipt | Finding:
        """Changes nothing there, and needs no memory of the attempt, which may still be going."""
        return Finding.UNKNOWN

    async def abandon(self, attempt: Attempt) -> None:  # noqa: B027
        """The caller was cancelled: stops whatever goes on outside this process."""
