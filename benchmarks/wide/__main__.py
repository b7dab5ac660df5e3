"""`python -m benchmarks.wide [NAME...]` runs them, and merges their costs into build/wide.json.

A step passes if, at ten times the size, its CPU time grows at most twice as fast as its job does.
"""

import json
import sys
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from pathlib import Path
from typing import Final, NamedTuple

import uvloop

from benchmarks.harness import Postgres
from benchmarks.site import Site
from benchmarks.wide import programs, queries, queues, rows
from benchmarks.wide.meter import Cost, Meter

RESULTS: Final = Path("build/wide.json")
FACTOR: Final = 10
TOLERANCE: Final = 2
LINE: Final = "  {:<34}{:>10}{:>10}{:>10}{:>10}{:>8}{:>6}{:>6}{:>6}  {}"


class Case(NamedTuple):
    run: Callable[[Site, Meter, int], Awaitable[None]]
    size: int
    of: str


CASES: Final = {
    "hot_row": Case(rows.hot_row, 1000, "versions of one row"),
    "payloads": Case(rows.payloads, 10_000, "bytes in a payload"),
    "queries": Case(queries.queries, 10_000, "rows"),
    "concepts": Case(programs.concepts, 100, "concepts"),
    "connectors": Case(programs.connectors, 5, "connectors"),
    "webhooks": Case(queues.webhooks, 1000, "webhooks in a burst"),
    "backlog": Case(queues.backlog, 2000, "entries behind a failing row"),
}


async def measure(postgres: Postgres, case: Case, size: int) -> dict[str, Cost]:
    async with Site.empty(postgres) as site:
        meter = Meter(site)
        await case.run(site, meter, size)
        return meter.costs


def report(step: str, usual: Cost, large: Cost) -> bool:
    growth, job = large.cpu_ms / max(usual.cpu_ms, 0.01), FACTOR if large.is_linear else 1
    passes = growth <= job * TOLERANCE
    times = (f"{ms:,.2f}" for ms in (usual.ms, large.ms, usual.cpu_ms, large.cpu_ms))
    peaks = (f"{cost.peak_mb:.0f}" for cost in (usual, large))
    verdict = "" if passes else "TOO STEEP"
    print(LINE.format(step, *times, f"{growth:.1f}", job, *peaks, verdict).rstrip(), flush=True)
    return passes


async def main(names: list[str]) -> bool:
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    RESULTS.parent.mkdir(exist_ok=True)
    verdicts = []
    heads = ("ms", "x10", "CPU ms", "x10", "growth", "job", "MB", "x10")
    print(LINE.format("", *heads, "").rstrip())
    async with Postgres.start() as postgres:
        for name in names:
            case = CASES[name]
            print(f"{name}: {case.size:,} and {case.size * FACTOR:,} {case.of}", flush=True)
            usual = await measure(postgres, case, case.size)
            large = await measure(postgres, case, case.size * FACTOR)
            verdicts += [report(step, usual[step], large[step]) for step in usual]
            results[name] = {
                step: {"usual": asdict(usual[step]), "large": asdict(large[step])} for step in usual
            }
            RESULTS.write_text(json.dumps(results, indent=2) + "\n")
    return all(verdicts)


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(CASES):
        sys.exit(f"no case {min(unknown)}; there are {', '.join(CASES)}")
    sys.exit(0 if uvloop.run(main(sys.argv[1:] or list(CASES))) else 1)
