"""The network between a client and PostgreSQL, which can drop its connections or hold them up."""

import asyncio
import contextlib
import random


class Relay:
    def __init__(self, postgres):
        self._postgres = postgres
        self._transports = set()
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._trap = None
        self._loss = 0

    async def open(self, stack):
        server = await asyncio.start_server(self._connect, "127.0.0.1", 0)
        stack.callback(self.cut)
        stack.callback(server.close)
        port = server.sockets[0].getsockname()[1]
        self.url = f"postgresql://memql@127.0.0.1:{port}/postgres?sslmode=disable"
        return self

    def cut(self):
        for transport in self._transports:
            transport.abort()

    @contextlib.contextmanager
    def stalled(self):
        """Nothing gets through, and TCP shows no sign of it. Afterwards it all arrives, late."""
        self._flowing.clear()
        try:
            yield
        finally:
            self._flowing.set()

    @contextlib.contextmanager
    def losing(self, share):
        """Breaks the connection at that share of messages: a commit's reply, among others."""
        self._loss = share
        try:
            yield
        finally:
            self._loss = 0

    @contextlib.contextmanager
    def trapping(self, marker):
        """Holds up the message that has `marker` in it. Yields an event that says it has come."""
        sprung, released = asyncio.Event(), asyncio.Event()
        self._trap = marker.encode(), sprung, released
        try:
            yield sprung
        finally:
            self._trap = None
            released.set()

    async def _connect(self, client_reader, client_writer):
        with contextlib.closing(client_writer), contextlib.suppress(OSError):
            reader, writer = await asyncio.open_unix_connection(self._postgres.socket)
            transports = {client_writer.transport, writer.transport}
            self._transports |= transports
            await asyncio.gather(
                self._carry(client_reader, writer), self._carry(reader, client_writer)
            )
            self._transports -= transports

    async def _carry(self, reader, writer):
        with contextlib.closing(writer):
            with contextlib.suppress(OSError):
                while data := await reader.read(65536):
                    if self._trap and self._trap[0] in data:
                        _, sprung, released = self._trap
                        sprung.set()
                        await released.wait()
                    await self._flowing.wait()
                    if writer.is_closing() or random.random() < self._loss:
                        return
                    writer.write(data)
            await self._flowing.wait()  # the news that one end has closed is held up too
