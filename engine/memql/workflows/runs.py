"""A run and its steps, as the journal keeps them."""

import random
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Final, Literal, Self, TypeAlias
from uuid import UUID, uuid5

import msgspec

from memql import errors
from memql.errors import MemqlError
from memql.language.actors import Actor
from memql.language.constructs import Automation, Logic
from memql.language.program import Program
from memql.language.values import Payload, Value
from memql.roles import BFF
from memql.workflows.call_graph import fingerprint
from memql.workflows.interpreter import Halt

Status: TypeAlias = Literal[
    "pending", "queued", "running", "succeeded", "failed", "cancelled", "skipped"
]
"""A `pending` run has yet to be judged by its @mode."""
Trigger: TypeAlias = Literal["call", "event", "schedule", "parent"]

LONGEST_MESSAGE: Final = 4000

_ERROR_TYPES: Final = (
    Halt,
    errors.TooLarge,
    errors.Invalid,
    errors.Forbidden,
    errors.NotFound,
    errors.MirrorWriteRefused,
    errors.Conflict,
    errors.Unavailable,
    MemqlError,
)


class Failure(msgspec.Struct, omit_defaults=True):
    """An error, kept so that a replay can raise it again."""

    type: str
    code: str
    message: str
    details: Payload = {}

    @classmethod
    def of(cls, error: MemqlError) -> Self:
        kind = next(kind for kind in _ERROR_TYPES if isinstance(error, kind))
        details = {
            name: _storable_text(value) if isinstance(value, str) else value
            for name, value in error.details.items()
            if isinstance(value, str | int)
        }
        return cls(kind.__name__, error.code, _storable_text(error.message), details)

    def error(self) -> MemqlError:
        kind = next((kind for kind in _ERROR_TYPES if kind.__name__ == self.type), MemqlError)
        return kind(self.code, self.message, **self.details)


class Cause(msgspec.Struct):
    """Travels with the events that a run fires."""

    chain: UUID
    """The first run, from which the others follow."""
    path: list[str]
    """The automation of each run from that one to this."""


class Run(msgspec.Struct, omit_defaults=True):
    id: UUID
    term: int
    started_at: datetime
    status: Status
    role: str
    kind: Literal["automation", "logic"]
    name: str
    trigger: Trigger
    program: str
    definition: str
    actor: Actor
    args: Payload | None = None
    event: Payload | None = None
    cause: Cause | None = None
    loop: str | None = None
    source: str | None = None
    ancestors: list[UUID] | None = None
    finished_at: datetime | None = None
    result: Value = None
    error: Failure | None = None

    @classmethod
    def new(cls, name: str, trigger: Trigger, program: str, actor: Actor) -> Self:
        # Ids that rise with time keep the journal's indexes dense.
        run_id = UUID(int=time.time_ns() << 64 | random.getrandbits(64))
        now = datetime.now(UTC)
        return cls(run_id, 1, now, "running", BFF, "automation", name, trigger, program, "", actor)

    def define(self, program: Program, construct: Automation | Logic) -> None:
        self.definition = fingerprint(program, construct)
        if isinstance(construct, Logic):
            self.kind = "logic"
        elif construct.mode.name != "parallel" or construct.mode.max is not None:
            self.status = "pending"

    def refuse(self, status: Status, error: MemqlError) -> None:
        """Makes this the record of a fire that starts nothing."""
        self.status, self.error, self.finished_at = status, Failure.of(error), self.started_at
        self.args = None

    @property
    def is_triggered(self) -> bool:
        return self.trigger in ("event", "schedule")

    def child(self, name: str, key: str, cause: Cause) -> Self:
        """The run that the step with this key opens."""
        child = self.new(name, "parent", self.program, self.actor)
        child.id, child.ancestors = self.child_id(key), [*(self.ancestors or ()), self.id]
        child.term, child.role, child.source, child.cause = self.term, self.role, self.source, cause
        return child

    def child_id(self, key: str) -> UUID:
        return uuid5(self.id, key)

    def ending(self) -> "Ending | None":
        return Ending(self.id, self.status, self.result, self.error) if self.finished_at else None

    def entry(self, program: Program) -> Automation | Logic | None:
        return (program.logic if self.kind == "logic" else program.automations).get(self.name)


class Step(msgspec.Struct, omit_defaults=True):
    run: UUID
    key: str
    line: int
    kind: str
    name: str
    status: Literal["running", "succeeded", "failed"]
    result: Value = None
    error: Failure | None = None


@dataclass(slots=True)
class Ending:
    run: UUID
    status: Status
    result: Value = None
    error: Failure | None = None

    def value(self) -> Value:
        if self.error:
            error = self.error.error()
            error.details["run"] = str(self.run)
            raise error
        return self.result


def own_name(qualified: str) -> str:
    return qualified.rpartition(".")[2]


def automation_actor(name: str) -> Actor:
    """Whom a triggered or scheduled automation of an installed bundle acts as."""
    return Actor(f"system:automation:{own_name(name)}", "reader", internal=True)


def _storable_text(text: str) -> str:
    return text[:LONGEST_MESSAGE].encode(errors="replace").decode().replace("\0", "?")
