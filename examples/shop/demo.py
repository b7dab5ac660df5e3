"""`make demo`: runs the shop against its warehouse, shows data flowing both ways, and checks it."""

import asyncio
import contextlib
import json
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any

from aiohttp.test_utils import TestServer
from rich.console import Console
from warehouse import Warehouse, stocked

from memql.client import Client
from memql.errors import MirrorWriteRefused, NotFound

HERE = Path(__file__).parent
PRODUCT = "v1:shop:product"
PATIENCE_SECONDS = 30

console = Console(highlight=False, markup=False, soft_wrap=True)


def step(title: str) -> None:
    console.print(f"\n{title}", style="bold")


def check(claim: str, found: object, expected: object) -> None:
    if found != expected:
        raise SystemExit(f"  FAILED: {claim}: expected {expected!r}, found {found!r}")
    console.print("  ok ", style="green", end="")
    console.print(claim)


async def becomes(claim: str, look: Callable[[], Awaitable[object]], expected: object) -> None:
    found = None
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(PATIENCE_SECONDS):
            while (found := await look()) != expected:
                await asyncio.sleep(0.05)
    check(claim, found, expected)


class Tour:
    def __init__(self, memql: Client, warehouse: Warehouse) -> None:
        self.memql = memql
        self.warehouse = warehouse

    async def run(self) -> None:
        await self.concepts()
        await self.mirror()
        await self.guard()
        await self.outbox()
        await self.automations()

    async def concepts(self) -> None:
        step("1. Every concept says where its data comes from")
        concepts = {concept.id: concept for concept in await self.memql.concepts()}
        for name, state, meaning in (
            ("product", "mirror", "the warehouse owns it, and MemQL keeps a read-only copy"),
            ("price", "origin", "MemQL owns it, and pushes each change to the warehouse"),
            ("restock", "native", "MemQL owns it, and nobody else has a copy"),
        ):
            check(f"{name} is {state}: {meaning}", concepts[f"v1:shop:{name}"].data_state, state)

    async def mirror(self) -> None:
        step("2. The warehouse's products flow in")
        stock = self.field(PRODUCT, "kettle", "stock")
        await becomes("a backfill copies what was there: 12 kettles", stock, 12)

        late = self.warehouse.stock("kettle", "Copper kettle", 7)
        sold_out = self.warehouse.stock("kettle", "Copper kettle", 0)
        status = await self.warehouse.announce("product.updated", sold_out)
        check("they sell out, and the signed webhook gets 202", status, 202)
        await becomes("the mirror now says 0", stock, 0)

        await self.warehouse.announce("product.updated", late)
        await becomes("an older webhook, saying 7, comes late and is recorded stale", self.stale, 1)
        check("the mirror still says 0", await stock(), 0)

        status = await self.warehouse.announce("product.updated", late, secret="a guess")
        check("a badly signed webhook gets 401", status, 401)

    async def guard(self) -> None:
        step("3. Nobody in MemQL can edit the mirror, not even its owner")
        refusal = None
        try:
            await self.memql.mutation("shop.renameProduct", productId="kettle", title="Mine")
        except MirrorWriteRefused as error:
            refusal = error.code
        check("renameProduct is refused with mirror_write_refused", refusal, "mirror_write_refused")
        audited = await self.memql.query("platform.auditEvents", action=refusal)
        actors = [event["payload"]["actorId"] for event in audited]
        check("the attempt is audited with its actor, owner", actors, ["owner"])

    async def outbox(self) -> None:
        step("4. Prices flow out")
        await self.memql.mutation("shop.setPrice", productId="kettle", cents=4200)

        async def received() -> list[int]:
            return [push["payload"]["cents"] for push in self.warehouse.prices.values()]

        await becomes(
            "setPrice commits 4200 cents, and the warehouse receives it", received, [4200]
        )
        ((key, push),) = self.warehouse.prices.items()
        check(f"under the idempotency key {key}", push["idempotencyKey"], key)

    async def automations(self) -> None:
        step("5. Automations act on the data")
        title = self.field("v1:shop:restock", "kettle", "title")
        await becomes("the sell-out's event requested a restock", title, "Copper kettle")
        count = self.field("v1:shop:stockReport", "latest", "soldOut")
        await becomes("a schedule on the agent role counted 1 product sold out", count, 1)

    def field(self, concept: str, row_id: str, name: str) -> Callable[[], Awaitable[Any]]:
        async def look() -> Any:
            with contextlib.suppress(NotFound):
                return (await self.memql.get(concept, row_id)).payload.get(name)

        return look

    async def stale(self) -> int:
        requests = await self.memql.query("platform.inboundRequestsByStatus", status="processed")
        return sum(request["payload"].get("staleCount", 0) for request in requests)


@contextlib.asynccontextmanager
async def memql_dev(warehouse_url: str) -> AsyncIterator[dict[str, str]]:
    """Runs `memql dev` on a free port and a throw-away database. Yields its URL and key."""
    with tempfile.TemporaryDirectory() as scratch:
        connector = Path(scratch, "warehouse.yaml")
        shipped = (HERE / "warehouse.yaml").read_text()
        connector.write_text(shipped.replace("http://127.0.0.1:8099", warehouse_url))
        arguments = [HERE / "shop", connector, "--port", "0", "--data", Path(scratch, "data")]
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "memql", "dev", "--json", *arguments),
            env={name: text for name, text in os.environ.items() if not name.startswith("MEMQL_")},
            stdout=asyncio.subprocess.PIPE,
        )
        try:
            assert process.stdout
            announced = json.loads(await process.stdout.readline() or "{}")
            if "url" not in announced:
                raise SystemExit("memql dev did not start")
            yield announced
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.terminate()
            await process.wait()


async def main() -> None:
    console.print("Starting a small warehouse system, and `memql dev` with its own PostgreSQL...")
    warehouse = stocked()
    async with (
        TestServer(warehouse.application()) as server,
        memql_dev(str(server.make_url(""))) as engine,
        Client(engine["url"], engine["key"]) as memql,
    ):
        warehouse.webhook_url = f"{engine['url']}/inbound/warehouse"
        await Tour(memql, warehouse).run()
    step("Everything held. To try it by hand, see examples/shop/README.md.")


if __name__ == "__main__":
    asyncio.run(main())
