"""Keeps background work alive: restarted after a failure, and in step with the program."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Hashable, Mapping
from typing import Any, Final, TypeAlias, TypeVar

from memql.errors import MemqlError
from memql.store.database import explain
from memql.store.fences import ProgramReplaced
from memql.store.programs import Loaded, Programs

T = TypeVar("T")
Service: TypeAlias = Callable[[], Coroutine[Any, Any, None]]

FIRST_DELAY: Final = 0.1
LONGEST_DELAY: Final = 3.0
log = logging.getLogger(__name__)


async def supervise(name: str, service: Service) -> None:
    """Runs `service` until it returns. A failure that keeps recurring is logged once."""
    loop = asyncio.get_running_loop()
    delay, reported = FIRST_DELAY, ""
    while True:
        started = loop.time()
        try:
            return await apart(service())
        except Exception as failure:
            error = explain(_first(failure))
        if loop.time() - started > 10 * LONGEST_DELAY:
            delay, reported = FIRST_DELAY, ""
        if str(error) != reported and not isinstance(error, ProgramReplaced):
            reported = str(error)
            expected = isinstance(error, MemqlError)
            log.warning("%s: %s", name, error, exc_info=None if expected else error)
        await asyncio.sleep(delay)
        delay = min(delay * 2, LONGEST_DELAY)


async def supervise_all(services: Mapping[str, Service]) -> None:
    async with asyncio.TaskGroup() as tasks:
        for name, service in services.items():
            tasks.create_task(supervise(name, service))


async def apart(work: Coroutine[Any, Any, T]) -> T:
    """Awaits `work` in a task of its own, so that a cancellation always comes back as one.

    A task group that fails while it is being cancelled raises the failure instead, and a loop
    that retries failures would never stop.
    """
    task = asyncio.create_task(work)
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        raise
    return task.result()


async def follow_program(
    programs: Programs, plan: Callable[[Loaded], Mapping[Hashable, Service]]
) -> None:
    """Supervises the services that `plan` wants. One whose key survives a swap keeps running."""
    running: dict[Hashable, asyncio.Task[None]] = {}
    loaded = None
    async with asyncio.TaskGroup() as tasks:
        while True:
            loaded = await programs.after(loaded)
            wanted = plan(loaded)
            if stopping := [running.pop(key) for key in running.keys() - wanted.keys()]:
                for task in stopping:
                    task.cancel()
                await asyncio.wait(stopping)
            for key in wanted.keys() - running.keys():
                name = key[0] if isinstance(key, tuple) else key
                running[key] = tasks.create_task(supervise(str(name), wanted[key]))


def _first(error: Exception) -> Exception:
    return _first(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error
