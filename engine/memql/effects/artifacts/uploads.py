"""Uploads an artifact with a step's token, from a pod that has no other credential."""

import asyncio
from typing import BinaryIO, Final

from memql.client import TRANSFER, Client
from memql.effects.artifacts.records import Content, chunks_of
from memql.errors import Unavailable
from memql.language.values import Payload

PAUSES: Final = (0.5, 1, 2, 4, 8, 15, 30)
"""Between tries: enough for an engine to be replaced, or the database to fail over."""


async def upload(url: str, token: str, path: str, file: BinaryIO) -> Payload:
    """Gives the receipt."""
    content = await Content.of(path, file)
    headers = {"Content-Type": content.media_type, "Content-Length": str(content.size)}
    query, pauses = {"path": path, "sha256": content.sha256}, iter(PAUSES)
    async with Client(url, token) as client:
        while True:
            try:
                async with client.exchange(
                    "PUT", ("artifacts",), chunks_of(file), query, headers, TRANSFER
                ) as response:
                    receipt: Payload = (await response.json())["result"]
                    return receipt
            except Unavailable:
                if (pause := next(pauses, None)) is None:
                    raise
            await asyncio.sleep(pause)
