"""What the steps of a case cost, in time, CPU and memory."""

import asyncio
import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Final

from benchmarks.harness import OWNER_KEY
from benchmarks.site import Site

REPEAT_SECONDS: Final = 0.4
"""The kernel counts CPU time in hundredths of a second."""
IDLE_SECONDS: Final = 3
MEASURE: Final = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)"""
"""A child's peak memory starts at its parent's size, so a command gets a small parent."""


@dataclass(frozen=True)
class Cost:
    """Of one operation."""

    ms: float
    cpu_ms: float
    """In the engine and in PostgreSQL together."""
    peak_mb: float
    """The engine's since it started, or the command's."""
    is_linear: bool
    """Whether the job itself is ten times as large at ten times the size."""


class Meter:
    def __init__(self, site: Site) -> None:
        self._site = site
        self.costs: dict[str, Cost] = {}

    @contextlib.contextmanager
    def step(self, name: str, operations: int = 1, *, linear: bool = False) -> Iterator[None]:
        started, cpu = time.perf_counter(), sum(self._site.cpu())
        yield
        self._record(name, operations, started, cpu, linear)

    async def repeat(
        self, name: str, operation: Callable[[], Awaitable[object]], *, linear: bool = False
    ) -> None:
        """One call after another, once the first has warmed what it needs."""
        await operation()
        started, cpu, operations = time.perf_counter(), sum(self._site.cpu()), 0
        while time.perf_counter() < started + REPEAT_SECONDS:
            await operation()
            operations += 1
        self._record(name, operations, started, cpu, linear)

    async def idle(self, *, linear: bool = False) -> None:
        with self.step("an idle second", IDLE_SECONDS, linear=linear):
            await asyncio.sleep(IDLE_SECONDS)

    async def command(self, name: str, *arguments: str, linear: bool = False) -> None:
        """A run of `memql`, from the start of Python to its exit."""
        env = os.environ | {"MEMQL_URL": self._site.api, "MEMQL_KEY": OWNER_KEY}
        started = time.perf_counter()
        run = [sys.executable, "-c", MEASURE, sys.executable, "-m", "memql", *arguments]
        printed = await asyncio.to_thread(subprocess.check_output, run, env=env)
        seconds, (cpu, kibibytes) = time.perf_counter() - started, map(float, printed.split())
        self.costs[name] = Cost(seconds * 1000, cpu * 1000, kibibytes * 1024 / 1e6, linear)

    def _record(self, name: str, operations: int, started: float, cpu: float, linear: bool) -> None:
        seconds, cpu = time.perf_counter() - started, sum(self._site.cpu()) - cpu
        each = 1000 / operations
        self.costs[name] = Cost(seconds * each, cpu * each, self._site.megabytes("VmHWM"), linear)
