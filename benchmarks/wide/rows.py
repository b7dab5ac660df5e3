"""Single rows at their extremes: a long history, and a large payload."""

import base64
import random
from functools import partial
from typing import Final

from benchmarks import harness
from benchmarks.site import SHOP, Site
from benchmarks.wide.meter import Meter

PRICE: Final = "v1:bench:price"
PAYLOADS: Final = 200
PRICES: Final = """
query price prices {
  args { at string }
  asOf args.at ?? latest
  paginate 50
}
"""
APPLIED: Final = "NOT EXISTS (SELECT FROM memql.inbound WHERE due_at IS NOT NULL)"


async def hot_row(site: Site, meter: Meter, versions: int) -> None:
    await site.dev(SHOP + PRICES)
    client = site.client
    first = await client.mutation("bench.setPrice", productId="hot", cents=0)
    await client.builtin("platform.datasyncSetSyncPaused", connector="erp", paused=True)
    with meter.step("write, from 32 callers", versions):
        await harness.rate(versions, lambda n: site.set_price("hot", n))
    with meter.step("push, in order", versions):
        await client.builtin("platform.datasyncSetSyncPaused", connector="erp", paused=False)
        await site.pushed(versions + 1)
    await meter.repeat("get", lambda: client.get(PRICE, "hot"))
    await meter.repeat("the whole history", lambda: client.history(PRICE, "hot"), linear=True)
    await meter.repeat("a page of changes", lambda: client.changes(PRICE))
    at = first.created_at.isoformat()
    past = partial(client.query, "bench.prices", at=at)
    await meter.repeat("asOf, back through them all", past, linear=True)


async def payloads(site: Site, meter: Meter, size: int) -> None:
    await site.dev(SHOP + PRICES)
    client = site.client
    text = base64.b64encode(random.Random(1).randbytes(size * 3 // 4)).decode()
    with meter.step("write and push", PAYLOADS, linear=True):
        await harness.rate(PAYLOADS, lambda n: site.set_price(f"p{n}", n, text))
        await site.pushed(PAYLOADS)
    with meter.step("webhook, until applied", PAYLOADS, linear=True):
        await harness.rate(PAYLOADS, lambda n: site.webhook(f"p{n}", n, text))
        await site.holds(APPLIED)
    await meter.repeat("get", lambda: client.get(PRICE, "p1"), linear=True)
    await meter.repeat("a page of 50", lambda: client.query("bench.prices"), linear=True)
