"""Runs a command's work against the engine that MEMQL_URL and MEMQL_KEY name."""

import time
from collections.abc import Awaitable, Callable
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


def settled(builtin: str, /, **args: Value) -> Payload:
    """Calls it until what it shows is no longer `working`."""
    while (shown := call_platform(builtin, **args))["status"] == "working":
        time.sleep(POLL_SECONDS)
    return dict(shown)
