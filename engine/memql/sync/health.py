"""Each domain's health, from the database alone, so that it is true even when no drain runs."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Literal

from pydantic.alias_generators import to_camel

from memql.language.values import Payload
from memql.store.database import Database
from memql.store.sql import statements

SQL = statements(__file__)


@dataclass(frozen=True, slots=True)
class DomainHealth:
    """The fields of `v1:platform:syncState`, where they are described."""

    connector: str
    concept_id: str
    direction: Literal["inbound", "outbound"]
    paused: bool
    backfill_status: Literal["none", "queued", "running", "complete", "failed"]
    backfill_cursor: str | None
    last_inbound_at: str | None
    lag_seconds: float
    last_reconcile_at: str | None
    last_attempt_at: str | None
    drift_count: int
    outbox_depth: int
    dead_letter_count: int
    inbound_depth: int
    stale_count: int
    rejected_count: int
    last_error: str | None

    def as_json(self) -> Payload:
        return {to_camel(name): value for name, value in asdict(self).items() if value is not None}


async def read(db: Database, connector: str | None = None) -> list[DomainHealth]:
    return [DomainHealth(**row) for row in await db.pool.fetch(SQL["read"], connector)]


async def set_aside(
    db: Database, connector: str, concepts: Collection[str], limit: int
) -> list[Payload]:
    """The origin's records that the mirror could not take, newest first."""
    rows = await db.pool.fetch(SQL["set_aside"], connector, list(concepts), limit)
    return [record for (record,) in rows]
