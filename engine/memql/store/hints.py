"""Wakes waiting work as soon as there is some. A hint may be lost, so every waiter also polls."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Final

from memql.store.database import Connection, Database, is_pooled

CHANNEL: Final = "memql"
PING_SECONDS: Final = 5
COALESCE_SECONDS: Final = 0.005
"""The pause after a NOTIFY. A lone hint leaves at once, and a burst shares the next one."""


class Signal:
    def __init__(self) -> None:
        self._raised = asyncio.Event()

    def set(self) -> None:
        self._raised.set()

    async def wait(self, timeout: float) -> None:
        """Returns at a hint, one that came since the last return included, or after `timeout`."""
        if not self._raised.is_set():
            timer = asyncio.get_running_loop().call_later(timeout, self._raised.set)
            try:
                await self._raised.wait()
            finally:
                timer.cancel()
        self._raised.clear()


class Hints:
    """Topics are short names, such as `program`, `events` and `outbox <connector>`."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._signals: defaultdict[str, set[Signal]] = defaultdict(set)
        self._unsent: set[str] = set()
        self._sending = Signal()

    @contextlib.contextmanager
    def watch(self, *topics: str) -> Iterator[Signal]:
        signal = Signal()
        for topic in topics:
            self._signals[topic].add(signal)
        try:
            yield signal
        finally:
            for topic in topics:
                self._signals[topic].discard(signal)
                if not self._signals[topic]:
                    del self._signals[topic]

    def send(self, topic: str) -> None:
        """Call it after the commit: a NOTIFY inside would queue every commit on one lock."""
        self._wake(topic)
        self._unsent.add(topic)
        self._sending.set()

    async def run(self) -> None:
        """Carries hints between replicas, until its connection fails."""
        async with self._db.session() as connection:
            if await is_pooled(connection):
                return  # a pooler passes on no notifications, so polling does it all
            own = connection.get_server_pid()

            def receive(_: object, sender: int, __: str, topic: object) -> None:
                if sender != own:
                    self._wake(str(topic))

            await connection.add_listener(CHANNEL, receive)
            for topic in self._signals:  # they may have missed something while we were away
                self._wake(topic)
            while True:
                await self._sending.wait(PING_SECONDS)
                topics, self._unsent = self._unsent, set()
                async with asyncio.timeout(PING_SECONDS):
                    await notify(connection, *topics)
                await asyncio.sleep(COALESCE_SECONDS)

    def _wake(self, topic: str) -> None:
        for signal in self._signals.get(topic, ()):
            signal.set()


async def notify(connection: Connection, *topics: str) -> None:
    await connection.execute("SELECT pg_notify($1, t) FROM unnest($2::text[]) t", CHANNEL, topics)
