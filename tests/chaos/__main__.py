"""`make chaos`. Exits with 1, and keeps the engines' logs, unless every check passes."""

import argparse
import random
import shutil
import sys
import tempfile
import time
import traceback
from pathlib import Path

import uvloop

from tests.chaos import checker, faults
from tests.chaos.run import carry_out

SHOWN = 10


def main():
    parser = argparse.ArgumentParser(description="Load real engines, break things, and check.")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--faults", type=int, default=200)
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="memql-chaos-"))
    print(f"Seed {options.seed}, {options.faults} faults, logs in {folder}", flush=True)
    try:
        passed = report(uvloop.run(suffer(folder, options.seed, options.faults)), options.faults)
    except Exception:
        traceback.print_exc()
        passed = False
    if not passed:
        sys.exit(
            f"FAILED, with logs in {folder}. For the same faults: "
            f"make chaos SEED={options.seed} FAULTS={options.faults}"
        )
    shutil.rmtree(folder)
    print(f"Passed: seed {options.seed}, {options.faults} faults")


async def suffer(folder, seed, count):
    async def script(run):
        done = 0
        for some in faults.plan(random.Random(seed), count):
            done += len(some)
            now = time.strftime("%H:%M:%S", time.gmtime())
            print(f"{now} {done:4}/{count}  {', '.join(map(str, some))}", flush=True)
            await run.suffer(some)

    return await carry_out(folder, seed, script)


def report(evidence, count):
    for name, figure in (checker.work_done(evidence) | checker.harm_done(evidence)).items():
        print(f"{figure:8}  {name}")
    violations = checker.violations(evidence)
    if scarce := checker.scarce_work(evidence, count):
        violations["the_run_did_enough"] = scarce
    for check, found in violations.items():
        print(f"\nIt is not so that {check.replace('_', ' ')} ({len(found)} cases):")
        print(*(f"  {case}" for case in found[:SHOWN]), sep="\n", flush=True)
    return not violations


if __name__ == "__main__":
    main()
