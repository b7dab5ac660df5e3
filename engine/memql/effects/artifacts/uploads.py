"""Uploads an artifact with a step's token, from a pod that has no other credential."""

from typing import BinaryIO, Final

from memql.client import TRANSFER, Client
from memql.effects.artifacts.records import Content, chunks_of
from memql.language.values import Payload
from memql.retries import retrying

PAUSES: Final = (0.5, 1, 2, 4, 8, 15, 30)
"""Between tries: enough for an engine to be replaced, or the database to fail over."""


async def upload(url: str, token: str, path: str, file: BinaryIO) -> Payload:
    """Gives the receipt."""
    content = await Content.of(path, file)
    headers = {"Content-Type": content.media_type, "Content-Length": str(content.size)}
    query = {"path": path, "sha256": content.sha256}

    async def send() -> Payload:
        put = client.exchange("PUT", ("artifacts",), chunks_of(file), query, headers, TRANSFER)
        async with put as response:
            return dict((await response.json())["result"])

    async with Client(url, token) as client:
        return await retrying(send, PAUSES)
