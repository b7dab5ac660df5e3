"""Runs the operator: `python -m memql_operator`."""

import asyncio
import contextlib
import json
import os
import secrets
import signal
import socket
from collections.abc import AsyncIterator
from typing import Final

import uvloop
from aiohttp import web

from memql.coordination.helm import Release
from memql.coordination.services import supervise
from memql.runtime import logs
from memql_operator import handlers, metrics
from memql_operator.installation import Installation
from memql_operator.kube import Kind, Kube, in_cluster_client, owner_reference
from memql_operator.leadership import leading
from memql_operator.reconciler import Reconciler, create_secrets

HEALTH_PORT: Final = 8080


async def operate(installation: Installation) -> None:
    """Returns at SIGTERM or SIGINT."""
    identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
    async with in_cluster_client() as client:
        kube = Kube(client, installation.namespace)

        async def lead() -> None:
            _cancel_on_signals(running)  # Kopf takes the signals over for the length of a term
            release = await _release(kube, installation)
            reconciler = Reconciler(kube, installation, release)
            async with leading(release, identity), asyncio.TaskGroup() as tasks:
                await reconciler.namespace.snapshot()  # Kopf would not notice CRDs that come later
                reconciling = tasks.create_task(supervise("reconcile", reconciler.run))
                await handlers.watch(
                    installation, reconciler.namespace, reconciler.steps, reconciling.cancel
                )
                reconciling.cancel()  # a stop during Kopf's start skips its clean-up

        async def run() -> None:
            # Before the pod is ready, so that the owner's key is there when `helm --wait` ends.
            await supervise("secrets", lambda: create_secrets(kube, installation, existing=()))
            async with _answering_probes():
                await supervise("operator", lead)

        running = asyncio.create_task(run())
        _cancel_on_signals(running)
        with contextlib.suppress(asyncio.CancelledError):
            await running


async def _release(kube: Kube, installation: Installation) -> Release:
    account = await kube.get(Kind.SERVICE_ACCOUNT, installation.engine_account)
    return Release(
        name=installation.release,
        namespace=installation.namespace,
        labels=installation.labels,
        owner=owner_reference("v1", "ServiceAccount", account),
    )


def _cancel_on_signals(task: "asyncio.Task[None]") -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)


@contextlib.asynccontextmanager
async def _answering_probes() -> AsyncIterator[None]:
    async def healthy(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    app = web.Application()
    app.router.add_get("/healthz", healthy)
    app.router.add_get("/metrics", metrics.scrape)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, port=HEALTH_PORT).start()
        yield
    finally:
        await runner.cleanup()


def main() -> None:
    logs.configure("info", logs.JsonFormatter())
    given = json.loads(os.environ["OPERATOR_INSTALLATION"])
    installation = Installation.model_validate({**given, "image": os.environ["OPERATOR_IMAGE"]})
    uvloop.run(operate(installation))


if __name__ == "__main__":
    main()
