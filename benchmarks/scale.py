"""`scale`: what a read costs at 1,000,000 rows, beside what it costs at 100,000."""

import contextlib
import random
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Final, TypeAlias

from benchmarks import harness
from benchmarks.harness import Postgres, Result
from benchmarks.page import CATEGORIES, fill
from memql.language.actors import Actor

SMALL: Final = 100_000
LARGE: Final = 1_000_000
SAMPLES: Final = 2000
READER: Final = Actor("bench", "reader")

Read: TypeAlias = Callable[[], Awaitable[object]]


async def scale(postgres: Postgres) -> Result:
    """The read that slows most. Its ratio must stay above 0.5."""
    async with _reads(postgres, SMALL) as small, _reads(postgres, LARGE) as large:
        results = {name: await _compare(large[name], small[name]) for name in small}
    for name, result in results.items():
        print(f"  {name:<18} {result.peer:>6,.0f} µs at {SMALL:,}", end="")
        print(f"  {result.ours:>6,.0f} µs at {LARGE:,}")
    return min(results.values(), key=lambda result: result.ratio)


@contextlib.asynccontextmanager
async def _reads(postgres: Postgres, rows: int) -> AsyncIterator[dict[str, Read]]:
    async with postgres.database() as url:
        await fill(url, rows)
        async with harness.engine(url) as engine:
            reads, query = engine.reads, engine.store.program.queries["bench.dearest"]
            chance = random.Random(1)
            firsts = [{"category": f"c{n}"} for n in range(CATEGORIES)]

            deep = []  # nine tenths of the way through each category
            for args in firsts:
                cursor = None
                for _ in range(rows // CATEGORIES // 50 * 9 // 10):
                    _, cursor = await reads.page(query, args, READER, cursor)
                assert cursor
                deep.append((args, READER, cursor))

            yield {
                "equality and sort": lambda: reads.page(query, chance.choice(firsts), READER),
                "deep page": lambda: reads.page(query, *chance.choice(deep)),
                "get by id": lambda: reads.row(
                    query.concept, f"item-{chance.randint(1, rows)}", READER
                ),
            }


async def _compare(large: Read, small: Read) -> Result:
    """Median times. The two take turns, so that whatever else runs disturbs both alike."""
    turns = [(await _microseconds(large), await _microseconds(small)) for _ in range(SAMPLES)]
    ours, peer = map(statistics.median, zip(*turns, strict=True))
    return Result(ours, peer, " µs", lower_is_better=True)


async def _microseconds(read: Read) -> float:
    started = time.perf_counter()
    await read()
    return (time.perf_counter() - started) * 1e6
