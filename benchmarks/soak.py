"""`python -m benchmarks.soak [--minutes 10]`: a steady load, and whether the engines stay steady.

A `bff` and a drain take writes, webhooks and workflows at fixed rates. Through the middle of the
run another session holds a transaction open, so that no dead row can be removed.
"""

import argparse
import asyncio
import itertools
import json
import statistics
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from operator import attrgetter
from pathlib import Path
from typing import Final

import asyncpg
import uvloop

from benchmarks import harness
from benchmarks.connector import background
from benchmarks.harness import Postgres
from benchmarks.site import SHOP, WEBHOOK_KEY, Site

RESULTS: Final = Path("build/soak.json")
SAMPLES: Final = 20
WARM, PINNED, FREED = range(2, 5), range(5, 15), range(17, SAMPLES)
"""The samples that are compared. Those between let the engines warm up, and vacuum catch up."""
RATES: Final = {"writes": 300, "webhooks": 50, "workflows": 30}
ROWS: Final = 5000
QUEUES: Final = ("outbox", "events")
KEPT: Final = ("outbox_closed", "inbound", "runs", "steps")
"""These keep what is finished for a time, which is here a tenth of the run."""
SIZE: Final = "SELECT count(*), pg_total_relation_size('{table}') / 1e6::float FROM {table}"

AUTOMATIONS: Final = """
concept restock {
  stock  int
}

mutation restock noteStock {
  args {
    productId  string!
    stock      int
  }
  insert { id: args.productId, args.stock }
}

@trigger(event="node.updated", concept="v1:bench:product")
automation followStock {
  args {
    id     string!
    stock  int
  }
  mutation noteStock(productId: shortId(args.id), stock: args.stock)
}

@template
automation reprice {
  args { productId string! }
  for cents in [100, 200, 300] {
    mutation setPrice(productId: args.productId, cents: cents)
  }
}
"""


@dataclass(frozen=True)
class Sample:
    operations: float
    """A second, as are `pushes`."""
    pushes: float
    engine_ms: float
    """CPU time for each operation, as is `postgres_ms`."""
    postgres_ms: float
    megabytes: float
    rows: dict[str, int]
    table_megabytes: dict[str, float]

    @property
    def cpu_ms(self) -> float:
        return self.engine_ms + self.postgres_ms

    def __str__(self) -> str:
        tables = (f"{n:>9,}{self.table_megabytes[name]:>6.1f}" for name, n in self.rows.items())
        rates = f"{self.operations:>6.0f}{self.pushes:>8.0f}"
        costs = f"{self.engine_ms:>8.2f}{self.postgres_ms:>8.2f}{self.megabytes:>6.0f}"
        return rates + costs + "".join(tables)


async def start(site: Site, keep_seconds: float) -> None:
    await harness.install(site.url, SHOP + AUTOMATIONS, {"erp": site.remote.connector()})
    (site.folder / "webhookSecret").write_text(WEBHOOK_KEY)
    keys = site.folder / "keys.json"
    keys.write_text(json.dumps({"keys": {"erp": [WEBHOOK_KEY]}}))
    env = {
        "MEMQL_SECRET_DIR": str(site.folder),
        "MEMQL_WEBHOOK_KEYS_FILE": str(keys),
        "MEMQL_SYNC_OUTBOX_KEEP_HOURS": str(keep_seconds / 3600),
        "MEMQL_SYNC_INBOUND_KEEP_HOURS": str(keep_seconds / 3600),
        "MEMQL_AUTOMATION_HISTORY_DAYS": str(keep_seconds / 86_400),
    }
    await site.start("serve", "--role", "bff", **env)
    await site.start("serve", "--role", "drain", "--connector", "erp", **env)


async def load(site: Site, done: Counter[str]) -> None:
    """Each caller waits for its answer, so an engine that cannot keep up lowers the rate."""
    operations: dict[str, Callable[[int], Awaitable[object]]] = {
        "writes": lambda n: site.set_price(f"p{n % ROWS}", n),
        "webhooks": lambda n: site.webhook(f"p{n % (ROWS // 50)}", n),
        "workflows": lambda n: site.client.automation("bench.reprice", productId=f"w{n % ROWS}"),
    }
    started = time.monotonic()

    async def caller(kind: str, numbers: Iterator[int]) -> None:
        for number in numbers:
            await asyncio.sleep(started + number / RATES[kind] - time.monotonic())
            await operations[kind](number)
            done[kind] += 1

    async with asyncio.TaskGroup() as tasks:
        for kind in RATES:
            numbers = itertools.count()
            for _ in range(harness.CONCURRENCY):
                tasks.create_task(caller(kind, numbers))


async def sample(site: Site, done: Counter[str], seconds: float) -> Sample:
    before, pushed, cpu, started = done.total(), site.remote.pushed, site.cpu(), time.monotonic()
    await asyncio.sleep(seconds)
    operations, seconds = max(1, done.total() - before), time.monotonic() - started
    pushes = (site.remote.pushed - pushed) / seconds
    engines, postgres = (
        (now - then) * 1000 / operations for now, then in zip(site.cpu(), cpu, strict=True)
    )
    rows, sizes = {}, {}
    for table in (*QUEUES, *KEPT):
        rows[table], sizes[table] = await site.sql.fetchrow(SIZE.format(table=f"memql.{table}"))
    return Sample(operations / seconds, pushes, engines, postgres, site.megabytes(), rows, sizes)


def judge(samples: Sequence[Sample]) -> Iterator[tuple[bool, str]]:
    def typical(measure: str, numbers: Sequence[int]) -> float:
        return float(statistics.median(attrgetter(measure)(samples[n]) for n in numbers))

    periods = (WARM, PINNED[-3:], FREED)
    for claim, measure, unit, lowest, highest in (
        ("Throughput is flat", "operations", "a second", 0.95, 1.05),
        ("Delivery keeps up", "pushes", "a second", 0.95, 1.05),
        ("CPU time is flat", "cpu_ms", "ms an operation", 0, 1.5),
        ("Memory is flat", "megabytes", "MB", 0, 1.1),
    ):
        first, *later = figures = [typical(measure, period) for period in periods]
        is_flat = all(lowest <= figure / first <= highest for figure in later)
        shown = "{:.4g} before the long transaction, {:.4g} at its end, {:.4g} after"
        yield is_flat, f"{claim}: {shown.format(*figures)} ({unit})"

    deepest = max(each.rows[table] for each in samples for table in QUEUES)
    yield deepest < 5 * RATES["writes"], f"The queues are bounded: at most {deepest:,} rows"
    middle, last = samples[WARM[-1] : SAMPLES // 2], samples[SAMPLES // 2 :]
    growth = max(
        max(each.rows[table] for each in last) / max(each.rows[table] for each in middle)
        for table in KEPT
    )
    yield growth < 1.25, f"What is finished is pruned: late peaks are {growth:.2f} of earlier ones"
    # Vacuum makes the room of dead rows reusable, and seldom gives it back.
    freed, final = (sum(samples[n].table_megabytes.values()) for n in (FREED[0], -1))
    yield final < 1.05 * freed, f"The tables stop growing: {freed:.0f} MB, then {final:.0f} MB"


async def main(minutes: float) -> bool:
    seconds, samples, done = minutes * 60, list[Sample](), Counter[str]()
    async with Postgres.start() as postgres, Site.empty(postgres) as site:
        await start(site, keep_seconds=seconds / 10)
        elsewhere = await asyncpg.connect(site.url)
        tables = "".join(f"{table:>15}" for table in (*QUEUES, *KEPT))
        print(f"{'':>32}CPU ms{'':>6}{tables}")
        print(f"{'':<7} ops/s  push/s  engine    PgSQL    MB", "    rows    MB " * 6, flush=True)
        async with background(load(site, done)):
            for number in range(SAMPLES):
                if number == PINNED.start:
                    await elsewhere.execute("BEGIN; SELECT pg_current_xact_id()")
                elif number == PINNED.stop:
                    await elsewhere.close()
                samples.append(await sample(site, done, seconds / SAMPLES))
                print(f"{'pinned' if number in PINNED else '':<7}{samples[-1]}", flush=True)
    verdicts = list(judge(samples))
    for holds, claim in verdicts:
        print(f"{'yes' if holds else 'NO':<4}{claim}")
    RESULTS.parent.mkdir(exist_ok=True)
    results = {"minutes": minutes, "verdicts": verdicts, "samples": list(map(asdict, samples))}
    RESULTS.write_text(json.dumps(results, indent=2) + "\n")
    return all(holds for holds, _ in verdicts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    sys.exit(0 if uvloop.run(main(parser.parse_args().minutes)) else 1)
