"""Serves a directory to the engines, so that they can share a volume which only one pod mounts.

It has no database. Run it as `python -m memql.effects.artifacts.volume_server PORT [HOST]`.
"""

import contextlib
import hmac
import shutil
import sys
from pathlib import Path
from typing import Final

import prometheus_client
from aiohttp import web
from aiohttp.typedefs import Handler

from memql.effects.artifacts.objects import Directory
from memql.effects.artifacts.settings import ArtifactSettings
from memql.effects.artifacts.transfers import received, send
from memql.errors import MemqlError
from memql.settings import read_settings

OBJECT: Final = "/objects/{key:[0-9a-f]{2}/[0-9a-f]{32}-[0-9a-f]{16}}"
USED: Final = prometheus_client.Gauge(
    "memql_artifact_volume_used_ratio", "How full the artifact volume is.", registry=None
)


def application(root: Path, key: str) -> web.Application:
    directory, expected = Directory(root), f"Bearer {key}".encode()

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if "key" in request.match_info and not hmac.compare_digest(given, expected):
            return web.Response(status=401, text="it has another MEMQL_ARTIFACT_VOLUME_KEY")
        try:
            return await handler(request)
        except MemqlError as error:
            return web.Response(status=error.status, text=error.message.rpartition(": ")[2])

    async def write(request: web.Request) -> web.Response:
        await directory.write(request.match_info["key"], received(request))
        return web.Response(status=201)

    async def read(request: web.Request) -> web.StreamResponse:
        async with contextlib.aclosing(directory.read(request.match_info["key"])) as chunks:
            return await send(request, web.StreamResponse(), chunks)

    async def delete(request: web.Request) -> web.Response:
        await directory.delete(request.match_info["key"])
        return web.Response(status=204)

    async def alive(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def metrics(_: web.Request) -> web.Response:
        disk = shutil.disk_usage(root)
        USED.set(disk.used / (disk.used + disk.free))
        return web.Response(text=prometheus_client.generate_latest(USED).decode())

    app = web.Application(middlewares=[guard])
    app.add_routes([web.put(OBJECT, write), web.get(OBJECT, read), web.delete(OBJECT, delete)])
    app.add_routes([web.get("/{probe:healthz|readyz}", alive), web.get("/metrics", metrics)])
    return app


if __name__ == "__main__":
    settings = read_settings(ArtifactSettings)
    assert settings.directory and settings.volume_key
    served = application(settings.directory, settings.volume_key.get_secret_value())
    port, *host = sys.argv[1:]
    web.run_app(served, host=host or None, port=int(port), access_log=None, shutdown_timeout=10)
