"""Runs a command's work against the engine that MEMQL_URL and MEMQL_KEY name."""

import time
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Final, TypeVar

from memql.errors import Unavailable
from memql.language.values import Payload, Value

if TYPE_CHECKING:
    from memql.client import Client

T = TypeVar("T")

POLL_SECONDS: Final = 0.25
OUTAGE_SECONDS: Final = 60


def remotely(work: Callable[["Client"], Awaitable[T]], url: str | None = None) -> T:
    import asyncio

    from memql.client import Client

    async def run() -> T:
        async with Client.from_environment(url) as client:
            return await work(client)

    return asyncio.run(run())


def call_builtin(name: str, /, **args: Value) -> Value:
    return remotely(lambda client: client.builtin(name, **args))


def watch(builtin: str, /, **args: Value) -> Iterator[Payload]:
    """What it shows, again and again."""
    while True:
        yield remotely(lambda client: read_patiently(client, builtin, **args))
        time.sleep(POLL_SECONDS)


async def read_patiently(client: "Client", builtin: str, /, **args: Value) -> Payload:
    """Work outlasts a restart of the engine, so whoever watches it should too."""
    import asyncio

    give_up_at = time.monotonic() + OUTAGE_SECONDS
    while True:
        try:
            return dict(await client.builtin(builtin, **args))
        except Unavailable:
            if time.monotonic() > give_up_at:
                raise
        await asyncio.sleep(POLL_SECONDS)
