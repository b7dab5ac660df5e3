"""What a run may spend. A ceiling is only ever lowered."""

from decimal import Decimal
from typing import Annotated, Final, Self
from uuid import UUID

import msgspec
import prometheus_client
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from memql.errors import Invalid
from memql.language.diagnostics import suggest
from memql.language.values import Payload, without_nulls
from memql.store.database import Connection
from memql.store.sql import statements
from memql.workflows.interpreter import Halt

SQL = statements(__file__)
EXCEEDED: Final = "budget_exceeded"
REFUSALS: Final = prometheus_client.Counter(
    "memql_budget_refusals_total", "Calls that a budget has stopped on this replica.", ["ceiling"]
)

Count = Annotated[int, Field(ge=0, lt=1 << 63)]


class Ceilings(BaseModel):
    """Zero is no ceiling."""

    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, extra="forbid", frozen=True
    )

    token_budget: Count = 0
    cost_ceiling: Decimal = Field(default=Decimal(), ge=0, max_digits=30)
    wall_clock_ms: Count = 0
    max_model_calls: Count = 0
    max_retries: Count = 0
    max_events: Count = 0

    @classmethod
    def read(cls, given: Payload) -> Self:
        try:
            return cls.model_validate(without_nulls(given))
        except ValidationError as error:
            first, known = error.errors()[0], cls().shown()
            key = str(first["loc"][0])[:100]
            cause = first["msg"].lower() if key in known else "there is no such ceiling"
            hint = "" if key in known else suggest(key, known) or f"; there are {', '.join(known)}"
            raise Invalid("ceilings_invalid", f"{key}: {cause}{hint}", field="ceilings") from None

    def shown(self) -> Payload:
        return self.model_dump(by_alias=True)


class Usage(msgspec.Struct, rename="camel"):
    """A call whose outcome is unknown counts as the most that it could have taken."""

    model_calls: int
    tokens: int
    cost: Decimal


async def lower(connection: Connection, run: UUID, ceilings: Ceilings) -> Ceilings:
    """Gives what is then in force. The first call sets them."""
    row = await connection.fetchrow(SQL["lower"], run, *(v or None for _, v in ceilings))
    assert row is not None
    return _ceilings(dict(row))


async def of_run(connection: Connection, run: UUID, *, lock: bool = False) -> Ceilings | None:
    row = await connection.fetchrow(SQL["lock" if lock else "find"], run)
    return None if row is None else _ceilings(dict(row))


async def usage(connection: Connection, run: UUID) -> Usage:
    row = await connection.fetchrow(SQL["usage"], run)
    assert row is not None
    return Usage(*row)


def exceeded(ceiling: str, cause: str) -> Halt:
    REFUSALS.labels(ceiling).inc()
    return Halt(EXCEEDED, f"{ceiling} is spent: {cause}", ceiling=ceiling)


def _ceilings(row: Payload) -> Ceilings:
    return Ceilings(**{name: row[name] or 0 for name in Ceilings.model_fields})
