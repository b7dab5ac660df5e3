"""Serves HTTP on a free port, until a test's exit stack closes. Each function gives the URL."""

from aiohttp import web


async def serve(stack, handler):
    """Answers every request with `handler`."""
    server = web.Server(handler, access_log=None)
    return await _listen(stack, web.ServerRunner(server, shutdown_timeout=0.1))


async def serve_app(stack, app, **options):
    return await _listen(stack, web.AppRunner(app, shutdown_timeout=0.1, **options))


async def _listen(stack, runner):
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    return f"http://127.0.0.1:{runner.addresses[0][1]}"
