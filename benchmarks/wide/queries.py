"""A page of each kind of query. As the concept grows, each finds as many rows as before."""

from functools import partial
from typing import Final

from benchmarks.harness import FILLER
from benchmarks.site import Site
from benchmarks.wide.meter import Meter
from memql.client import Client

CONCEPTS: Final = """
concept customer {
  email  string!
}

@rowAuthz(owner="sellerId", clusterOwner)
concept order {
  sellerId    string!
  customerId  string!
  batch       string!
  coupon      string!
  state       string!
  cents       int!
  note        string
  @relationship(type="parent", field="customerId", target=customer, direction="outgoing")
}

query order mine {
  sort     "cents", "desc"
  paginate 20
}

query order unshipped {
  filter   row => row.state != "shipped"
  sort     "cents", "desc"
  paginate 20
}

query order counted {
  filter row => row.batch == "b7"
  count
}

query customer buyers {
  filter   row => parentOf(order => order.batch == "b7")
  paginate 20
}
"""
PAGES: Final = {
    "an equality": 'filter row => row.batch == "b7"',
    "in a list": 'filter row => row.batch in ["b7", "b8", "b9"]',
    "either of two fields": 'filter row => row.batch == "b7" || row.coupon == "c8"',
    "a traversal to children": 'filter row => childOf(c => c.email == "c7@example.com")',
    "asOf, with an equality": 'filter row => row.batch == "b7"\n  asOf "2026-01-02T00:00:00Z"',
}
FILL: Final = f"""
WITH made AS (
    SELECT 'v1:bench:order' AS concept, 'o' || n AS id, jsonb_build_object(
        'sellerId', 's' || n % ($1 / 100), 'customerId', 'v1:bench:customer:c' || n % ($1 / 50),
        'batch', 'b' || n / 50, 'coupon', 'c' || n % ($1 / 50),
        'state', CASE WHEN n % ($1 / 100) = 0 THEN 'open' ELSE 'shipped' END,
        'cents', abs(hashint4(n) % 100000), 'note', '{FILLER}') AS payload,
        -- A hundred rows have changed since the time that asOf reads.
        1 + (n % ($1 / 100) = 0)::int AS newest
    FROM generate_series(1, $1) AS n
    UNION ALL
    SELECT 'v1:bench:customer', 'c' || n, jsonb_build_object('email', 'c' || n || '@example.com'), 1
    FROM generate_series(0, $1 / 50) AS n
), versions AS (
    SELECT *, '2025-12-30Z'::timestamptz + version * interval '2 days' AS created_at
    FROM made, generate_series(1, newest) AS version
), history AS (
    INSERT INTO memql.versions (
        version, created_at, retired, concept, id, created_by, provenance, payload)
    SELECT version, created_at, false, concept, id, 'owner', '{{}}', payload FROM versions
)
INSERT INTO memql.rows (
    revision, version, created_at, retired, concept, id, created_by, provenance, payload)
SELECT version, version, created_at, false, concept, id, 'owner', '{{}}', payload
FROM versions WHERE version = newest"""


async def queries(site: Site, meter: Meter, rows: int) -> None:
    pages = (
        f'query order page{n} {{\n  {clauses}\n  sort "cents", "desc"\n  paginate 20\n}}\n'
        for n, clauses in enumerate(PAGES.values())
    )
    await site.dev(CONCEPTS + "".join(pages))
    await site.indexed()
    await site.sql.execute(FILL, rows)
    await site.sql.execute("VACUUM ANALYZE")
    owner = site.client
    for n, step in enumerate(PAGES):
        await meter.repeat(step, partial(_found, owner, f"page{n}"))
    await meter.repeat("a traversal to parents", partial(_found, owner, "buyers"))
    await meter.repeat("not equal, which scans", partial(_found, owner, "unshipped"), linear=True)
    await meter.repeat("a count", partial(_found, owner, "counted"))
    made = await owner.request("POST", ("v1", "keys"), {"user": "s7", "role": "reader"})
    async with Client(site.api, made.result["key"]) as seller:
        await meter.repeat("one owner's rows", partial(_found, seller, "mine"))


async def _found(client: Client, query: str) -> None:
    assert await client.query(f"bench.{query}"), f"{query} finds nothing"
