"""`python -m benchmarks.cluster [operator] [stages]` measures on the local two-node cluster."""

import asyncio
import json
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Final

from benchmarks.stages import seconds_per_stage
from memql.resources.manifests import read_domain
from tests.e2e.cluster.site import Cluster, Site, bundle, is_ready, resource, until
from tests.harness import SHOP

RESULTS: Final = Path("build/bench-cluster.json")
ROUNDS: Final = 5
BUNDLES: Final = 200
DRAIN_LEASE: Final = "drain:warehouse"


def megabytes(site: Site, role: str) -> float:
    """Resident memory, shared libraries included."""
    pod = site.pods(role)[0]["metadata"]["name"]
    kibibytes = site.kubectl("exec", pod, "--", "grep", "VmRSS", "/proc/1/status").split()[1]
    return int(kibibytes) * 1024 / 1e6


async def edit(site: Site) -> float:
    """From starting `kubectl apply` until the API runs the new source."""
    times = []
    async with site.owner() as owner:
        for version in range(ROUNDS + 1):
            started = time.perf_counter()
            site.apply(bundle("edited", f"logic version {{\n  return {version}\n}}"))
            if version == 0:
                site.settled("bundle/edited")
                continue
            while await owner.logic("edited.version") != version:
                await asyncio.sleep(0.01)
            times.append(time.perf_counter() - started)
    site.kubectl("delete", "bundle/edited")
    return statistics.median(times)


def handover(site: Site, stop: Callable[[dict[str, Any]], object]) -> float:
    """From starting the command that stops a holder until a successor logs the lease."""
    times = []
    for _ in range(3):  # a kubelet restarts a container ever later
        until(lambda: [is_ready(pod) for pod in site.pods("drain")] == [True, True])
        holder = site.get("pod", until(lambda: site.holder(DRAIN_LEASE)))
        started = datetime.now(UTC)
        stop(holder)
        taken = until(lambda since=started: [at for at in _takeovers(site) if at > since])
        times.append((min(taken) - started).total_seconds())
    return statistics.median(times)


def _takeovers(site: Site) -> Iterator[datetime]:
    selector = ("-l", "memql.io/role=drain", "--ignore-errors")
    for line in site.kubectl("logs", *selector, "--timestamps", "--tail=50").splitlines():
        if f"holding the lease {DRAIN_LEASE}" in line:
            yield datetime.fromisoformat(line.split()[0])


def many_bundles(site: Site) -> float:
    """From starting `kubectl apply` until all are Ready. Each is the shop, without its sync."""
    files = read_domain(SHOP / "shop")
    del files["automations.memql"]
    lines = files["concepts.memql"].splitlines()
    files["concepts.memql"] = "\n".join(line for line in lines if '("warehouse")' not in line)
    reasons = "jsonpath={.items[*].status.conditions[0].reason}"
    started = time.perf_counter()
    site.apply(*(resource("Bundle", f"shop{n}", spec={"files": files}) for n in range(BUNDLES)))
    while site.kubectl("get", "bundles", "-o", reasons).count("Serving") <= BUNDLES:
        time.sleep(1)
    return time.perf_counter() - started


def measure_operator(site: Site) -> Iterator[tuple[str, float, float]]:
    """Each figure, with the target that it should stay under."""

    def delete(pod: dict[str, Any]) -> None:
        site.kubectl("delete", "pod", pod["metadata"]["name"], "--wait=false")

    site.deploy_example("--set", "roles.drain.replicas=2")
    yield "idle_engine_mb", max(megabytes(site, role) for role in ("bff", "agent", "drain")), 100
    yield "edit_served_s", asyncio.run(edit(site)), 2
    yield "handover_clean_s", handover(site, delete), 1
    yield "handover_killed_s", handover(site, site.cluster.kill), 10
    site.install()  # back to one drain
    until(lambda: len(site.pods("drain")) == 1)
    yield "bundles_200_ready_s", many_bundles(site), 30
    yield "operator_with_200_mb", megabytes(site, "operator"), 150


def measure_stages(site: Site) -> Iterator[tuple[str, float, float]]:
    site.install()
    ours, direct = asyncio.run(seconds_per_stage(site))
    load = os.getloadavg()[0]
    print(f"A stage takes {ours:.2f} s, and its Job alone {direct:.2f} s, at a load of {load:.1f}")
    yield "added_per_stage_s", ours - direct, 1


def main() -> None:
    parts = {"stages": measure_stages, "operator": measure_operator}
    if not parts.keys() >= set(sys.argv[1:]):
        sys.exit(__doc__)
    results = {}
    with Cluster().running() as cluster:
        for part in sys.argv[1:] or parts:
            with cluster.site(f"bench-{part}", "memql") as site:
                for name, figure, target in parts[part](site):
                    results[name] = {"measured": round(figure, 2), "target": target}
                    verdict = "met" if figure < target else "MISSED"
                    print(f"{name:<22}{figure:>8.2f}   under {target:<4} {verdict}", flush=True)
    RESULTS.parent.mkdir(exist_ok=True)
    RESULTS.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
