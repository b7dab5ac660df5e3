"""`python -m benchmarks [NAME...]` runs them, and merges their results into build/bench.json."""

import gc
import json
import pkgutil
import sys
from pathlib import Path

import uvloop

from benchmarks.harness import Postgres, Result

RESULTS = Path("build/bench.json")
ROUNDS = 3

BENCHMARKS = {
    "write": "benchmarks.write:write",
    "http_write": "benchmarks.write:http_write",
    "http_page": "benchmarks.page:http_page",
    "scale": "benchmarks.scale:scale",
    "drain": "benchmarks.drain:drain",
    "drain_http": "benchmarks.drain:drain_http",
    "latency": "benchmarks.drain:latency",
    "backfill": "benchmarks.backfill:backfill",
    "workflow": "benchmarks.workflow:workflow",
}


async def main(names: list[str]) -> None:
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    RESULTS.parent.mkdir(exist_ok=True)
    async with Postgres.start() as postgres:
        for name in names:
            benchmark = pkgutil.resolve_name(BENCHMARKS[name])
            rounds: list[Result] = [await benchmark(postgres) for _ in range(ROUNDS)]
            middle = sorted(rounds, key=lambda result: result.ratio)[ROUNDS // 2]
            figures = {"ours": middle.ours, "peer": middle.peer, "ratio": middle.ratio}
            results[name] = {key: round(value, 2) for key, value in figures.items()}
            RESULTS.write_text(json.dumps(results, indent=2) + "\n")
            print(
                f"{name:<12} ours {middle.ours:>10,.1f}{middle.unit}"
                f"   peer {middle.peer:>10,.1f}{middle.unit}   ratio {middle.ratio:.2f}",
                flush=True,
            )


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
        sys.exit(f"no benchmark {min(unknown)}; there are {', '.join(BENCHMARKS)}")
    gc.set_threshold(20_000)  # as in an engine process, and for the peers alike
    uvloop.run(main(sys.argv[1:] or list(BENCHMARKS)))
