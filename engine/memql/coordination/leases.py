"""Runs a piece of work on one replica at a time, under a lease whose epoch fences its writes."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Coroutine
from typing import Any, Final, TypeAlias

from memql.coordination.services import apart
from memql.store.database import Database, is_outage
from memql.store.fences import Fence, LeaseLost
from memql.store.hints import Hints, notify
from memql.store.sql import statements

SQL = statements(__file__)
TOPIC: Final = "leases"
LEASE_SECONDS: Final = 6

Work: TypeAlias = Callable[[Fence], Coroutine[Any, Any, None]]
log = logging.getLogger(__name__)


class LeaseMirror:
    """One lease as another system keeps it. This one is no system, so the row alone elects."""

    def __init__(self, name: str, holder: str) -> None:
        self.name = name
        self.holder = holder

    async def win(self, last_holder: str | None) -> bool:
        """Asked only while the row is free. `last_holder` is who had the row."""
        return True

    async def keep(self) -> None:
        """Runs while the row is ours."""

    async def free(self) -> None:
        """Called once the row is no longer ours."""

    async def close(self) -> None:
        """Releases its connections."""


class Leases:
    def __init__(
        self,
        db: Database,
        hints: Hints,
        holder: str,
        seconds: float = LEASE_SECONDS,
        mirror: Callable[[str, str], LeaseMirror] = LeaseMirror,
    ) -> None:
        self.holder = holder
        """This process, and no other that has had its pod's name."""
        self._db = db
        self._hints = hints
        self._seconds = seconds
        self._mirror = mirror

    async def hold(self, name: str, work: Work) -> None:
        """Runs `work` whenever this replica has the lease, and cancels it when the lease is lost.

        Returns when `work` does, and raises what it raises, having released the lease.
        """
        mirror = self._mirror(name, self.holder)
        try:
            with self._hints.watch(TOPIC) as released:
                while True:
                    fence = await self._acquire(name, mirror)
                    if fence is None:
                        await released.wait(self._seconds / 6)
                    elif await apart(self._serve(fence, work, mirror)):
                        return
        finally:
            await mirror.close()

    async def _acquire(self, name: str, mirror: LeaseMirror) -> Fence | None:
        # Looking first keeps a standby from queueing the holder's writes behind the lock.
        last_holder, is_held = await self._db.pool.fetchrow(SQL["look"], name) or (None, False)
        if is_held or not await mirror.win(last_holder):
            return None
        async with self._db.transaction() as connection:
            await connection.execute(SQL["lock"], name)
            epoch = await connection.fetchval(SQL["take"], name, self.holder, self._seconds)
        return None if epoch is None else Fence(name, epoch)

    async def _serve(self, fence: Fence, work: Work, mirror: LeaseMirror) -> bool:
        """Answers whether the work finished."""
        log.info("holding the lease %s (epoch %d)", fence.lease, fence.epoch)
        finished = False
        try:
            async with asyncio.TaskGroup() as tasks:
                renewing = tasks.create_task(self._renew(fence))
                keeping = tasks.create_task(mirror.keep())
                await work(fence)
                renewing.cancel()
                keeping.cancel()
                finished = True
        except ExceptionGroup as failures:
            _, others = failures.split(LeaseLost)
            if others:
                raise others.exceptions[0] from None
            log.warning("lost the lease %s", fence.lease)
        finally:
            await self._release(fence)
            await mirror.free()
        return finished

    async def _renew(self, fence: Fence) -> None:
        """Gives up after a whole period unconfirmed, since another may hold the lease by then."""
        loop = asyncio.get_running_loop()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._seconds) as deadline:
                while True:
                    await asyncio.sleep(self._seconds / 4)
                    asked = loop.time()
                    try:
                        held = await self._db.pool.fetchval(
                            SQL["renew"], fence.lease, fence.epoch, self._seconds
                        )
                    except Exception as error:
                        if not is_outage(error):
                            raise
                        continue
                    if not held:
                        break
                    deadline.reschedule(asked + self._seconds)
        raise LeaseLost(f"the lease {fence.lease} has expired")

    async def _release(self, fence: Fence) -> None:
        try:
            async with asyncio.timeout(1), self._db.pool.acquire() as connection:
                await connection.execute(SQL["release"], fence.lease, fence.epoch)
                await notify(connection, TOPIC)
        except Exception as error:
            if not is_outage(error):  # otherwise it expires by itself
                raise
