"""Runs localstripe, which binds every interface and writes a fixed file in /tmp, where neither
matters: in network and mount namespaces of its own. Two Unix sockets carry its traffic."""

import asyncio
import contextlib
import subprocess
import sys
import threading
from functools import partial

from tests.harness import ROOT

API_PORT, HOOK_PORT = 8420, 8080
HOOK_URL = f"http://127.0.0.1:{HOOK_PORT}"
"""The engine, as localstripe sees it."""


@contextlib.asynccontextmanager
async def localstripe(directory, engine_port):
    """Yields its URL. It answers there a moment later."""
    to_api = partial(asyncio.open_unix_connection, directory / "api")
    to_engine = partial(asyncio.open_connection, "127.0.0.1", engine_port)
    api = await asyncio.start_server(partial(_relay, to_api), "127.0.0.1", 0)
    hooks = await asyncio.start_unix_server(partial(_relay, to_engine), directory / "hooks")
    isolate = ("unshare", "--map-root-user", "--net", "--mount")
    process = await asyncio.create_subprocess_exec(
        *isolate, sys.executable, "-m", __name__, directory, cwd=ROOT
    )
    try:
        yield f"http://127.0.0.1:{api.sockets[0].getsockname()[1]}"
    finally:
        api.close()
        hooks.close()
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()


async def _relay(connect, reader, writer):
    async def copy(source, sink):
        with contextlib.closing(sink):
            while chunk := await source.read(65536):
                sink.write(chunk)

    with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
        far_reader, far_writer = await connect()
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))


async def _relay_from_inside():
    to_api = partial(asyncio.open_connection, "127.0.0.1", API_PORT)
    to_hooks = partial(asyncio.open_unix_connection, "/tmp/hooks")
    api = await asyncio.start_unix_server(partial(_relay, to_api), "/tmp/api")
    hooks = await asyncio.start_server(partial(_relay, to_hooks), "127.0.0.1", HOOK_PORT)
    await asyncio.gather(api.serve_forever(), hooks.serve_forever())


if __name__ == "__main__":
    # Imported first, since the checkout may itself be under /tmp.
    from localstripe import server

    subprocess.run(["mount", "--bind", sys.argv.pop(), "/tmp"], check=True)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    threading.Thread(target=asyncio.run, args=[_relay_from_inside()], daemon=True).start()
    server.start()
