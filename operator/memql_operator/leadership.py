"""Elects one operator. It needs no database, since reporting a missing one is the leader's job."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from typing import Final

from memql.coordination.helm import Release
from memql.coordination.kubernetes import KubernetesLeases, Seen
from memql.errors import Unavailable

SCOPE: Final = "operator"
LEASE_SECONDS: Final = 15
RENEW_SECONDS: Final = 4
GIVE_UP_SECONDS: Final = 12
"""Before the Lease expires, so that a leader has stopped by the time that another starts."""

log = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def leading(release: Release, identity: str) -> AsyncIterator[None]:
    """Waits for the Lease. Losing it cancels the block, and raises `Unavailable`."""
    leases = KubernetesLeases(release)
    try:
        await _win(leases, identity)
        log.info("leading as %s", identity)
        async with asyncio.timeout(GIVE_UP_SECONDS) as term:
            renewing = asyncio.create_task(_renew(leases, identity, term))
            try:
                yield
            finally:
                renewing.cancel()
    except TimeoutError:
        raise Unavailable("lease_lost", "could not renew the operator's Lease") from None
    finally:
        await leases.free(SCOPE, identity)
        await leases.close()


async def _win(leases: KubernetesLeases, identity: str) -> None:
    """A Lease has expired once we have seen it unchanged for its length. Clocks may differ."""
    loop = asyncio.get_running_loop()
    last: Seen | None = None
    since = loop.time()
    while True:
        seen = await leases.read(SCOPE)
        if seen != last:
            last, since = seen, loop.time()
        is_free = seen.holder in (None, identity) or loop.time() - since > LEASE_SECONDS
        if is_free and await leases.write(seen, identity, LEASE_SECONDS):
            return
        await asyncio.sleep(1)


async def _renew(leases: KubernetesLeases, identity: str, term: asyncio.Timeout) -> None:
    loop = asyncio.get_running_loop()
    pause = RENEW_SECONDS
    while True:
        await asyncio.sleep(pause)
        asked, pause = loop.time(), 1
        with contextlib.suppress(Unavailable):
            seen = await leases.read(SCOPE)
            if seen.holder not in (None, identity):
                return term.reschedule(asked)
            if await leases.write(seen, identity, LEASE_SECONDS):
                term.reschedule(asked + GIVE_UP_SECONDS)
                pause = RENEW_SECONDS
