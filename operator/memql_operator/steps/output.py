"""Copies a command's log into the database, from where an earlier reader stopped.

The place is a line's timestamp, not a byte offset, which would shift when the kubelet rotates
the file.
"""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator
from typing import Final

from memql.errors import Unavailable
from memql.pipelines.logs import StepLog
from memql_operator.kube import Kube
from memql_operator.steps.jobs import COMMAND, END_OF_OUTPUT

LONGEST_LINE: Final = 1 << 20
LEFT_OUT: Final = b"[a line of over 1 MiB is left out]\n"
"""It is not cut short, since a secret that was cut in two could not be masked."""
STAMPED: Final = re.compile(rb"(\d{4}-\d\d-\d\dT\S+) (.*)", re.DOTALL)
CHUNK_BYTES: Final = 256 << 10
GATHER_SECONDS: Final = 0.1
"""Lets the lines of a talkative command share a statement."""
SHORT_LOG_BYTES: Final = 512 << 10
"""Too short to have been rotated, so not worth the second that the kubelet takes to end it."""
CATCH_UP_SECONDS: Final = 60
RETRY_SECONDS: Final = 1
LAST_TRIES: Final = 3


class LogReader:
    """Turns one reply of the kubelet into the whole lines that come after `cursor`."""

    def __init__(self, cursor: str) -> None:
        stamp, _, count = cursor.partition(" ")
        self._stamp, self._count = stamp.encode(), int(count or 0)
        self._to_skip = self._count
        self._unfinished = b""

    @property
    def cursor(self) -> str:
        """The timestamp of the last line given, and how many lines have had that one."""
        return f"{self._stamp.decode()} {self._count}" if self._count else ""

    @property
    def query(self) -> dict[str, str]:
        since = {"sinceTime": self._stamp.decode()} if self._count else {}
        return {"timestamps": "true", **since}

    def feed(self, data: bytes) -> bytes:
        *lines, rest = (self._unfinished + data).split(b"\n")
        self._unfinished = rest[: LONGEST_LINE + 1]
        return b"".join(self._take(line + b"\n") for line in lines)

    def end(self) -> bytes:
        """The last line, if it has no newline. Only for a container that can write no more."""
        return self.feed(b"\n") if self._unfinished else b""

    def _take(self, line: bytes) -> bytes:
        if not (found := STAMPED.match(line)):  # the kubelet's own complaint
            return b""
        stamp, text = found.groups()
        if self._to_skip and stamp <= self._stamp:
            self._to_skip -= stamp == self._stamp
            return b""
        self._to_skip = 0
        self._count = self._count + 1 if stamp == self._stamp else 1
        self._stamp = stamp
        if len(line) > LONGEST_LINE:
            return LEFT_OUT
        last, mark, _ = text.partition(END_OF_OUTPUT.encode() + b" ")
        return (last and last + b"\n") if mark else text


class LogCopier:
    def __init__(self, kube: Kube, log: StepLog) -> None:
        self._kube = kube
        self._log = log
        self._storing = asyncio.Lock()
        self._copied = 0
        self._at_end = asyncio.Event()

    @contextlib.asynccontextmanager
    async def following(self, pod: str) -> AsyncIterator[None]:
        async with asyncio.TaskGroup() as tasks:
            task = tasks.create_task(self._follow(pod))
            yield
            async with self._storing:  # not in mid-statement, or the cursor would be in doubt
                task.cancel()

    async def catch_up(self) -> None:
        """Once the command has ended. Only the follower can still read a file that was rotated."""
        if self._copied > SHORT_LOG_BYTES:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._at_end.wait(), CATCH_UP_SECONDS)

    async def finish(self, pod: str) -> None:
        """A step has its outcome even if its node has stopped answering."""
        for _ in range(LAST_TRIES):
            with contextlib.suppress(Unavailable):
                return await self._copy(pod, follow=False)
            await asyncio.sleep(RETRY_SECONDS)
        return await self._log.say("the rest of the log could not be read from the pod")

    async def _follow(self, pod: str) -> None:
        while not self._log.is_full:
            self._at_end.clear()
            with contextlib.suppress(Unavailable):
                await self._copy(pod, follow=True)
            self._at_end.set()
            await asyncio.sleep(RETRY_SECONDS)

    async def _copy(self, pod: str, follow: bool) -> None:
        reader = LogReader(self._log.cursor)
        async with self._kube.log(pod, {"container": COMMAND, **reader.query}, follow) as stream:
            while not self._log.is_full and (data := await stream.read(CHUNK_BYTES)):
                self._copied += len(data)
                async with self._storing:
                    await self._log.append(reader.feed(data), reader.cursor)
                if follow and len(data) < CHUNK_BYTES:
                    await asyncio.sleep(GATHER_SECONDS)
        if not follow:
            await self._log.append(reader.end(), reader.cursor)
