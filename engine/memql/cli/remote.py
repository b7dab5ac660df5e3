"""Runs a command's work against the engine that MEMQL_URL and MEMQL_KEY name."""

import time
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

from memql.language.values import Payload, Value

if TYPE_CHECKING:
    from memql.client import Client

T = TypeVar("T")

POLL_SECONDS = 0.25


def remotely(work: Callable[["Client"], Awaitable[T]], url: str | None = None) -> T:
    import asyncio

    from memql.client import Client

    async def run() -> T:
        async with Client.from_environment(url) as client:
            return await work(client)

    return asyncio.run(run())


def call_platform(builtin: str, /, **args: Value) -> Value:
    return remotely(lambda client: client.builtin(f"platform.{builtin}", **args))


def watch(builtin: str, /, **args: Value) -> Iterator[Payload]:
    """What it shows, again and again."""
    while True:
        yield call_platform(builtin, **args)
        time.sleep(POLL_SECONDS)
