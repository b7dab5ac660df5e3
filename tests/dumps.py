"""PostgreSQL's own dump and restore, from the embedded wheel."""

import asyncio
from asyncio.subprocess import PIPE

from memql.store.embedded import BINARIES


async def _run(program, *arguments, given=None):
    process = await asyncio.create_subprocess_exec(
        BINARIES / program, *arguments, stdin=PIPE, stdout=PIPE, stderr=PIPE
    )
    out, err = await process.communicate(given)
    assert process.returncode == 0, err.decode()
    return out


async def dump(url):
    return await _run("pg_dump", url)


async def restore(url, dumped):
    await _run("psql", "--quiet", "--set", "ON_ERROR_STOP=1", url, given=dumped)


async def tables_holding(url, text):
    """Those in whose dump the text appears, as it is or as the hex of a bytea."""
    spellings, table, found = (text.encode(), text.encode().hex().encode()), "", set()
    for line in (await dump(url)).splitlines():
        if line.startswith(b"COPY "):
            table = line.split()[1].decode().removeprefix("memql.").strip('"')
        if any(spelling in line for spelling in spellings):
            found.add(table)
    return found
