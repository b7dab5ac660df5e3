"""`http_page`: 50 of 100,000 rows, filtered and sorted, beside FastAPI and asyncpg."""

from typing import Final

import asyncpg

from benchmarks import harness
from benchmarks.harness import FILLER, Postgres, Result
from memql.runtime.admission import compile_source
from memql.store import indexes
from memql.store.database import Database
from memql.store.programs import active_source

ROWS: Final = 100_000
CATEGORIES: Final = 20
REQUESTS: Final = 15_000

DOMAIN: Final = """
concept item {
  category  string!
  price     int!
  notes     string
}

query item dearest {
  args { category string! }
  filter   row => row.category == args.category
  sort     "price", "desc"
  paginate 50
}
"""
ITEMS: Final = f"""
SELECT 'item-' || n AS id, 'c' || n % {CATEGORIES} AS category,
    abs(hashint4(n) % 100000) AS price, '{FILLER}' AS notes
FROM generate_series(1, $1) AS n"""
FILL_OURS: Final = f"""
INSERT INTO memql.rows (
    revision, version, created_at, retired, concept, id, created_by, provenance, payload)
SELECT 1, 1, clock_timestamp(), false, 'v1:bench:item', id, 'owner', '{{"kind": "raw"}}',
    to_jsonb(items) - 'id'
FROM ({ITEMS}) AS items"""
FILL_PEER: Final = f"""
CREATE TABLE items AS
SELECT *, clock_timestamp() AS created_at, 'owner' AS created_by FROM ({ITEMS}) AS items"""


async def fill(url: str, rows: int) -> None:
    """Loads current rows in bulk, as no read here touches history, and derives their indexes."""
    await harness.install(url, DOMAIN)
    db = await Database.connect(url)
    await db.pool.execute(FILL_OURS, rows)
    source = await active_source(db)
    assert source
    await indexes.reconcile(db, compile_source(source))
    await db.pool.execute("VACUUM ANALYZE")
    await db.close()


async def http_page(postgres: Postgres) -> Result:
    async with postgres.database() as url:
        await fill(url, ROWS)
        async with harness.api(url) as port:
            ours = await _measure(port, "/v1/query/bench.dearest")
    async with postgres.database() as url:
        connection = await asyncpg.connect(url)
        await connection.execute(FILL_PEER, ROWS)
        await connection.execute("ALTER TABLE items ADD PRIMARY KEY (id)")
        await connection.execute("CREATE INDEX ON items (category, price, id)")
        await connection.execute("VACUUM ANALYZE")
        await connection.close()
        async with harness.uvicorn("benchmarks.fastapi_peer:app", url) as port:
            peer = await _measure(port, "/dearest")
    return Result(ours, peer)


async def _measure(port: int, path: str) -> float:
    def request(number: int) -> bytes:
        return harness.post(path, b'{"category": "c%d"}' % (number % CATEGORIES))

    await harness.http_rate(port, REQUESTS // 10, request)
    return await harness.http_rate(port, REQUESTS, request)
