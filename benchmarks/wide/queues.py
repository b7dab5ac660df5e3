"""Queues under strain, and what it costs to look at them."""

from functools import partial
from typing import Final

from benchmarks import harness
from benchmarks.site import SHOP, Site
from benchmarks.wide.meter import Meter
from benchmarks.wide.rows import APPLIED

OTHERS: Final = 1000


async def webhooks(site: Site, meter: Meter, count: int) -> None:
    await site.dev(SHOP)
    with meter.step("webhook, until applied", count):
        await harness.rate(count, lambda n: site.webhook(f"p{n % (count // 2)}", n))
        await site.holds(f"{APPLIED} AND NOT EXISTS (SELECT FROM memql.events)")
    await site.sql.execute("VACUUM ANALYZE")
    requests = partial(site.client.query, "platform.inboundRequestsByStatus")
    await meter.repeat("the newest requests", requests)
    await meter.repeat("the failed requests", partial(requests, status="failed"))
    runs = partial(site.client.builtin, "platform.listRuns")
    await meter.repeat("the newest runs", runs)
    await meter.repeat("the failed runs", partial(runs, status="failed"))
    await meter.repeat("the runs of a rare automation", partial(runs, name="rare"))
    await meter.repeat("/metrics", lambda: site.get("/metrics"))


async def backlog(site: Site, meter: Meter, depth: int) -> None:
    """The row is retried every second, for as long as it takes."""
    patience = {"MEMQL_SYNC_OUTBOX_MAX_ATTEMPTS": "1000", "MEMQL_SYNC_BACKOFF_MAX_SECONDS": "1"}
    await site.dev(SHOP, **patience)
    client = site.client
    site.remote.failing.add("stuck")
    with meter.step("write behind it", depth):
        await harness.rate(depth, lambda n: site.set_price("stuck", n))
    with meter.step("write and push other rows", OTHERS):
        await harness.rate(OTHERS, lambda n: site.set_price(f"p{n}", n))
        await site.pushed(OTHERS)
    await site.sql.execute("VACUUM ANALYZE")
    # These count the backlog or sort it, which spares each write an index.
    pending = partial(client.query, "platform.outboxPending")
    listing = partial(client.builtin, "platform.datasyncListOutbox")
    await meter.idle(linear=True)
    await meter.repeat(
        "sync status", lambda: client.builtin("platform.datasyncStatus"), linear=True
    )
    await meter.repeat("/metrics", lambda: site.get("/metrics"), linear=True)
    await meter.repeat("the pending entries", pending, linear=True)
    await meter.repeat("outbox list", listing, linear=True)
    with meter.step("push, once the row recovers", depth):
        site.remote.failing.clear()
        await site.pushed(OTHERS + depth)
    await site.sql.execute("VACUUM ANALYZE")
    await meter.repeat("the dead letters", partial(client.query, "platform.outboxDeadLetters"))
    await meter.repeat("outbox list, after", listing)
