"""Runs in a pod: writes counters through the API, and takes their pushes as the other system.

It reads the API key, then commands: `look` prints all that it has seen as a line of JSON, and
`stop` does so after ending the writes.
"""

import asyncio
import itertools
import json
import sys

import aiohttp
from aiohttp import web

WRITERS = 4
written, failures, pushes = {}, [], []


async def write(http, row):
    for count in itertools.count(1):
        try:
            async with http.put(f"/v1/rows/v1:tally:counter/{row}", json={"value": count}) as reply:
                if reply.ok:
                    written[row] = count
                else:
                    failures.append(await reply.text())
        except (aiohttp.ClientError, TimeoutError) as error:
            failures.append(repr(error))
        if stopping.is_set():
            return
        await asyncio.sleep(0.05)


async def take(request):
    entry = await request.json()
    if entry["rowId"].startswith(prefix):
        pushes.append([request.remote, entry["rowId"], entry["payload"]["value"]])
    return web.json_response({})


async def main():
    app = web.Application()
    app.router.add_post("/counters", take)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, port=8099).start()
    key = (await asyncio.to_thread(sys.stdin.readline)).strip()
    options = {"headers": {"Authorization": f"Bearer {key}"}, "timeout": aiohttp.ClientTimeout(30)}
    async with aiohttp.ClientSession(url, **options) as http:
        writers = asyncio.gather(*(write(http, f"{prefix}-{n}") for n in range(WRITERS)))
        while command := (await asyncio.to_thread(sys.stdin.readline)).strip():
            if command == "stop":
                stopping.set()
                await writers
            print(
                json.dumps({"written": written, "failures": failures, "pushes": pushes}), flush=True
            )


if __name__ == "__main__":
    url, prefix = sys.argv[1:]
    stopping = asyncio.Event()
    asyncio.run(main())
