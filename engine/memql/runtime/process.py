"""What a long-running command needs around its work: the event loop and a clean stop."""

import asyncio
import contextlib
import gc
import signal
from collections.abc import Coroutine
from typing import Any

import uvloop


def run_until_stopped(work: Coroutine[Any, Any, None]) -> None:
    """SIGINT, SIGTERM and SIGHUP cancel the work, once, so that its clean-up can finish."""

    async def main() -> None:
        task = asyncio.create_task(work)
        for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(
                stop, lambda: task.cancelling() or task.cancel()
            )
        with contextlib.suppress(asyncio.CancelledError):
            await task

    # A batch allocates thousands of short-lived maps; the default would collect several times each.
    gc.set_threshold(20_000)
    gc.freeze()
    uvloop.run(main())
