"""Large programs: many concepts, and many connectors."""

from typing import Final

from benchmarks import harness
from benchmarks.site import SHOP, Site, until
from benchmarks.wide.meter import Meter
from benchmarks.wide.rows import APPLIED

CONCEPTS_IN_A_DOMAIN: Final = 5
EDITS: Final = 10
WRITES: Final = 2000
WEBHOOKS: Final = 500
CONCEPT: Final = """
concept thing§ {
  kind   string!
  cents  int! @minimum(0)
  note   string
}

mutation thing§ put§ {
  args {
    thingId  string!
    cents    int!
    note     string
  }
  insert { id: args.thingId, kind: "plain", args.cents, args.note }
}

query thing§ dearest§ {
  args { kind string! }
  filter   row => row.kind == args.kind
  sort     "cents", "desc"
  paginate 20
}
"""


def _domain(number: int, edit: int = 0) -> str:
    """No two are alike, so none is parsed from the cache."""
    concepts = "".join(CONCEPT.replace("§", str(n)) for n in range(CONCEPTS_IN_A_DOMAIN))
    return f"// Domain {number}\n{concepts}\nlogic edition {{\n  return {edit}\n}}\n"


async def concepts(site: Site, meter: Meter, count: int) -> None:
    domains = count // CONCEPTS_IN_A_DOMAIN
    site.save({f"d{n}": _domain(n) for n in range(domains)})
    site.save({"bench": SHOP}, {"erp": site.remote.connector()})
    await meter.command("memql --help", "--help")
    await meter.command("memql eval", "eval", "1 + 1")
    await meter.command("memql check", "check", str(site.folder), linear=True)
    with meter.step("the first start", linear=True):
        await site.start("dev", str(site.folder))
    with meter.step("building the indexes", linear=True):
        await site.indexed()
    client = site.client
    await meter.idle()
    await meter.command("memql call", "call", "query", "d0.dearest0", "kind=plain")
    await meter.repeat("/v1/concepts", client.concepts, linear=True)
    with meter.step("/openapi.json", linear=True):
        await site.get("/openapi.json")
    await meter.repeat("/metrics", lambda: site.get("/metrics"))

    async def write(domain: int, number: int) -> None:
        name = f"d{domain}.put{number % CONCEPTS_IN_A_DOMAIN}"
        await client.mutation(name, thingId=f"t{number}", cents=number, note=harness.FILLER)

    with meter.step("write, to one domain", WRITES):
        await harness.rate(WRITES, lambda n: write(0, n))
    with meter.step("write, to every domain", WRITES):
        await harness.rate(WRITES, lambda n: write(n // CONCEPTS_IN_A_DOMAIN % domains, n))
    with meter.step("webhook, until applied", WEBHOOKS):
        await harness.rate(WEBHOOKS, lambda n: site.webhook(f"p{n}", n))
        await site.holds(APPLIED)

    async def is_served() -> bool:
        return await client.logic("d0.edition") == edit

    with meter.step("an edit, until served", EDITS, linear=True):
        for edit in range(1, EDITS + 1):
            site.save({"d0": _domain(0, edit)})
            await until(is_served)


async def connectors(site: Site, meter: Meter, count: int) -> None:
    """All in one process. On a cluster, each has a pod."""
    site.save(
        {f"d{n}": SHOP.replace('"erp"', f'"erp{n}"') for n in range(count)},
        {f"erp{n}": site.remote.connector(f"d{n}") for n in range(count)},
    )
    with meter.step("the first start", linear=True):
        await site.start("dev", str(site.folder))
        await site.holds("bool_and(seeded) FROM memql.push_targets")
    client = site.client
    with meter.step("write and push", WRITES):
        await harness.rate(
            WRITES, lambda n: client.mutation(f"d{n % count}.setPrice", productId=f"p{n}", cents=n)
        )
        await site.pushed(WRITES)
    await meter.repeat("/metrics", lambda: site.get("/metrics"), linear=True)
    await meter.repeat(
        "sync status", lambda: client.builtin("platform.datasyncStatus"), linear=True
    )
    await meter.idle(linear=True)
