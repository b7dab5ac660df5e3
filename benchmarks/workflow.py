"""`workflow`: five journaled steps that each write a row, from the call to the recorded end."""

import asyncio

import asyncpg
import uvloop
from dbos import DBOS

from benchmarks import harness
from benchmarks.harness import CONCURRENCY, FILLER, Postgres, Result
from memql.language.actors import Actor
from memql.language.values import encode_json

STAGES = ("ordered", "paid", "packed", "shipped", "delivered")
ORDERS = """
@rowAuthz(owner="buyerId")
concept stage {
  buyerId  string!
  orderId  string!
  name     string!
  note     string @maxLength(1000)
}

@actor
mutation stage reach {
  args {
    orderId  string!
    name     string!
    note     string
  }
  insert {
    id: args.orderId + "-" + args.name, buyerId: actor.userId, args.orderId, args.name, args.note
  }
}

@template
automation fulfil {
  args {
    orderId  string!
    note     string
  }
  for name in STAGES {
    mutation reach(orderId: args.orderId, name: name, note: args.note)
  }
}
""".replace("STAGES", encode_json(STAGES).decode())


async def workflow(postgres: Postgres) -> Result:
    async with postgres.database() as url:
        ours = await _ours(url, 5000)
    async with postgres.database() as url:
        # DBOS takes over its event loop's executor, so it gets a loop of its own.
        peer = await asyncio.to_thread(uvloop.run, _dbos(url, 1000))
    return Result(ours, peer)


async def _ours(url: str, count: int) -> float:
    await harness.install(url, ORDERS)
    async with harness.engine(url) as engine:
        buyer = Actor("buyer", "writer")

        async def fulfil(number: int) -> None:
            args = {"orderId": _order(number), "note": FILLER}
            await engine.workflows.call("automation", "bench.fulfil", args, buyer)

        return await harness.rate(count, fulfil)


async def _dbos(url: str, count: int) -> float:
    """Plain async steps on asyncpg. Unlike ours, one that is cut short may write twice."""
    async with asyncpg.create_pool(url, min_size=CONCURRENCY, max_size=CONCURRENCY) as pool:
        await pool.execute("CREATE TABLE stages (id text PRIMARY KEY, payload jsonb NOT NULL)")
        DBOS(
            config={
                "name": "bench",
                "system_database_url": url,
                "sys_db_pool_size": CONCURRENCY,
                "log_level": "ERROR",
            }
        )

        @DBOS.step()
        async def reach(order: str, name: str, note: str) -> None:
            row = encode_json({"buyerId": "buyer", "orderId": order, "name": name, "note": note})
            await pool.execute(
                "INSERT INTO stages VALUES ($1, $2)", f"{order}-{name}", row.decode()
            )

        @DBOS.workflow()
        async def fulfil(order: str, note: str) -> None:
            for name in STAGES:
                await reach(order, name, note)

        DBOS.launch()
        try:
            return await harness.rate(count, lambda n: fulfil(_order(n), FILLER))
        finally:
            DBOS.destroy(destroy_registry=True)


def _order(number: int) -> str:
    return f"o{number * 7919 % 1_000_003}"
