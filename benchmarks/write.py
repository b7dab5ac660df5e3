"""`write` and `http_write`: a mutation of an origin concept, with its history and outbox entry."""

import asyncpg
from pgqueuer import AsyncpgDriver, Queries

from benchmarks import harness
from benchmarks.harness import CONCURRENCY, FILLER, Postgres, Result
from memql.language.actors import Actor
from memql.language.values import Payload, encode_json
from memql.store.keys import OWNER

PRICES = """
@mirroredTo("erp")
@rowAuthz(owner="sellerId")
concept price {
  sellerId   string!
  productId  string!
  cents      int! @minimum(0)
  note       string @maxLength(1000)
}

@actor
mutation price setPrice {
  args {
    productId  string!
    cents      int!
    note       string
  }
  insert { id: args.productId, sellerId: actor.userId, args.productId, args.cents, args.note }
}
"""
CONNECTORS = {"erp": {"type": "http", "http": {"baseUrl": "http://127.0.0.1:1", "domains": []}}}
TABLE = "CREATE TABLE prices (id text PRIMARY KEY, payload jsonb NOT NULL)"


def price(number: int) -> Payload:
    return {"productId": f"p{number * 7919 % 1_000_003}", "cents": number, "note": FILLER}


async def write(postgres: Postgres) -> Result:
    async with postgres.database() as url:
        await harness.install(url, PRICES, CONNECTORS)
        async with harness.engine(url) as engine:
            store, seller = engine.store, Actor("seller", "writer")
            mutation = store.program.mutations["bench.setPrice"]
            ours = await harness.rate(50_000, lambda n: store.mutate(mutation, price(n), seller))

    async with (
        postgres.database() as url,
        asyncpg.create_pool(url, min_size=CONCURRENCY, max_size=CONCURRENCY) as pool,
    ):
        async with pool.acquire() as connection:
            await connection.execute(TABLE)
            await Queries(AsyncpgDriver(connection)).install()

        async def insert_and_enqueue(number: int) -> None:
            row = price(number)
            encoded = encode_json(row)
            async with pool.acquire() as connection, connection.transaction():
                insert = "INSERT INTO prices VALUES ($1, $2)"
                await connection.execute(insert, row["productId"], encoded.decode())
                await Queries(AsyncpgDriver(connection)).enqueue("erp", encoded)

        return Result(ours, await harness.rate(10_000, insert_and_enqueue))


async def http_write(postgres: Postgres) -> Result:
    count = 30_000
    async with postgres.database() as url:
        await harness.install(url, PRICES, CONNECTORS)
        async with harness.engine(url) as engine:
            key = (await engine.keys.create({"user": "seller", "role": "writer"}, OWNER))["key"]
        async with harness.api(url) as port:
            path = "/v1/mutation/bench.setPrice"
            ours = await harness.http_rate(
                port, count, lambda n: harness.post(path, encode_json(price(n)), key)
            )

    async with postgres.database() as url:
        connection = await asyncpg.connect(url)
        await connection.execute(TABLE)
        await connection.close()
        async with harness.uvicorn("benchmarks.fastapi_peer:app", url) as port:
            peer = await harness.http_rate(
                port, count, lambda n: harness.post("/prices", encode_json(price(n)))
            )
    return Result(ours, peer)
