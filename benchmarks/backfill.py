"""`backfill`, beside one guarded upsert per row.

`python -m benchmarks.backfill` checks instead that a drain's memory does not grow with its origin.
"""

import resource
import sys
import time
from collections.abc import Sequence
from datetime import datetime
from typing import Final

import asyncpg
import uvloop

from benchmarks import harness
from benchmarks.connector import CONNECTORS, InProcess, draining, until
from benchmarks.harness import CONCURRENCY, FILLER, Postgres, Result
from memql.language.values import Payload, encode_json
from memql.runtime.engine import Engine
from memql.store.keys import OWNER
from memql.sync.contract import Gone, Page, Record, Ref

ROWS: Final = 200_000
PAGE: Final = 1000
MANY_ROWS: Final = 1_000_000
MOST_MEGABYTES: Final = 300

PRODUCTS: Final = """
@origin("erp")
concept product {
  title      string!
  stock      int @minimum(0)
  note       string
  updatedAt  datetime!
}
"""
TABLE: Final = "CREATE TABLE products (id text PRIMARY KEY, version timestamptz, payload jsonb)"
UPSERT: Final = """
INSERT INTO products VALUES ($1, $2, $3) ON CONFLICT (id)
DO UPDATE SET version = excluded.version, payload = excluded.payload
WHERE products.version < excluded.version
"""


def product(number: int) -> tuple[str, Payload]:
    updated_at = f"2026-01-01T00:{number // 60 % 60:02}:{number % 60:02}Z"
    payload = {"title": f"Product {number}", "stock": number, "note": FILLER}
    return f"p{number:07}", payload | {"updatedAt": updated_at}


class Origin(InProcess):
    def __init__(self, rows: int) -> None:
        self.numbers = range(rows)

    async def list(self, concept: str, cursor: str | None, since: datetime | None) -> Page:
        start = int(cursor or 0)
        records = [Record(concept, *product(n)) for n in self.numbers[start : start + PAGE]]
        return Page(records, str(start + PAGE) if start + PAGE < len(self.numbers) else None)

    def can_get(self, concept: str) -> bool:
        return True

    async def get(self, refs: Sequence[Ref]) -> Sequence[Gone]:
        """Only what it did not list is ever asked for."""
        return [Gone(ref.concept, ref.id) for ref in refs]


async def backfill(postgres: Postgres) -> Result:
    async with postgres.database() as url:
        await harness.install(url, PRODUCTS, CONNECTORS)
        async with harness.engine(url) as engine:
            started = time.perf_counter()
            async with draining(engine, Origin(ROWS)):
                job = await _run(engine, "Backfill")
                ours = ROWS / (time.perf_counter() - started)
            assert job["applied"] == ROWS

    async with (
        postgres.database() as url,
        asyncpg.create_pool(url, min_size=CONCURRENCY, max_size=CONCURRENCY, reset=_keep) as pool,
    ):
        await pool.execute(TABLE)

        async def upsert(number: int) -> None:
            row_id, payload = product(number)
            version = datetime.fromisoformat(payload["updatedAt"])
            await pool.execute(UPSERT, row_id, version, encode_json(payload).decode())

        return Result(ours, await harness.rate(ROWS, upsert))


async def peak_megabytes() -> float:
    """Of this process, over a backfill and then a reconcile that finds a thousand rows deleted."""
    origin = Origin(MANY_ROWS)
    async with Postgres.start() as postgres, postgres.database() as url:
        await harness.install(url, PRODUCTS, CONNECTORS)
        async with harness.engine(url) as engine, draining(engine, origin):
            assert (await _run(engine, "Backfill"))["applied"] == MANY_ROWS
            origin.numbers = origin.numbers[1000:]
            job = await _run(engine, "Reconcile")
            assert (job["checked"], job["drift"]) == (MANY_ROWS, 1000)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e6 if sys.platform == "darwin" else 1e3)


async def _run(engine: Engine, kind: str) -> Payload:
    builtins = engine.sync.builtins
    job: Payload
    (job,) = await builtins[f"datasyncStart{kind}"]({"connector": "erp"}, OWNER)
    ended = "SELECT finished_at FROM memql.sync_jobs WHERE id = $1"
    await until(lambda: engine.store.db.pool.fetchval(ended, job["id"]))
    job = await builtins["datasyncJob"]({"jobId": job["id"]}, OWNER)
    assert job["status"] == "complete", job["error"]
    return job


async def _keep(connection: object) -> None:
    """Spares the peer the pool's reset, which is a second round trip for each row."""


if __name__ == "__main__":
    megabytes = uvloop.run(peak_megabytes())
    print(f"{MANY_ROWS:,} rows backfilled and reconciled in at most {megabytes:.0f} MB")
    sys.exit(megabytes > MOST_MEGABYTES)
