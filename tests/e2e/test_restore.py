"""Backups made with pg_dump and restored into another server, as the manual describes."""

import asyncio
import subprocess
from urllib.parse import urlsplit

import pytest

from memql.errors import Conflict, Unavailable
from memql.store import restores
from memql.store.database import Database
from memql.store.embedded import BINARIES, embedded_postgres
from memql.store.migrate import migrate
from tests.harness import eventually, memql, start_app
from tests.scenarios.depot import PRICE, PRODUCT
from tests.unit.effects.support import Service, effects

NOTIFIER = """
concept order { paid bool }
action notify {
  args { path string! }
  capability http.request(destination: "once", path: args.path)
}
@trigger(event="node.created", concept="v1:mail:order")
automation confirm {
  args { id string! }
  action notify(path: "/order/" + shortId(args.id))
}
@trigger(event="node.created", concept="v1:shop:product")
automation announce {
  args { id string! }
  action notify(path: "/product/" + shortId(args.id))
}
"""


async def run(program, *arguments):
    await asyncio.to_thread(subprocess.run, [BINARIES / program, *arguments], check=True)


async def back_up(url, file):
    await run("pg_dump", "--format=custom", "--file", file, url)
    return file


async def restore(file, url):
    options = ("--single-transaction", "--no-owner", "--no-privileges")
    await run("pg_restore", *options, "--dbname", url, file)
    return url


async def ask(app, verb, **args):
    return await app.client.builtin(f"platform.datasync{verb}", **args)


async def runs(app, status, **filters):
    return await app.client.builtin("platform.listRuns", status=status, **filters)


async def set_prices(app, **prices):
    for product, cents in prices.items():
        await app.client.mutation("shop.setPrice", productId=product, cents=cents)


async def has_caught_up(app):
    return not (await ask(app, "RestoreStatus"))["catchingUp"]


async def is_backfilled(app):
    return "complete" in [domain["backfillStatus"] for domain in await ask(app, "Status")]


async def is_drained(app):
    return not any(domain["outboxDepth"] for domain in await ask(app, "Status"))


async def reconcile(app, **options):
    (job,) = await ask(app, "StartReconcile", connector="warehouse", conceptId=PRICE, **options)

    async def has_ended():
        return "finishedAt" in await ask(app, "Job", jobId=job["id"])

    await eventually(has_ended)


async def test_a_restore_holds_delivery_reconciles_mirrors_and_reuses_no_key(
    depot, start, database_url, new_database, stacks, tmp_path
):
    app = await start(**depot.program())
    await set_prices(app, kettle=100, teapot=100)
    await eventually(lambda: is_backfilled(app))
    await eventually(lambda: is_drained(app))
    await ask(app, "SetSyncPaused", connector="warehouse", conceptId=PRICE, paused=True)
    await set_prices(app, kettle=200)
    dump = await back_up(database_url, tmp_path / "memql.dump")
    await ask(app, "SetSyncPaused", connector="warehouse", paused=False)
    await set_prices(app, kettle=300, teapot=300)
    await eventually(lambda: depot.cents() == {"kettle": 300, "teapot": 300})
    assert depot.pushes[0]["idempotencyKey"].endswith("|1|warehouse")
    await app.stop()
    depot.warehouse.stock("urn", "Urn", 3)
    del depot.warehouse.products["teapot"]

    async def come_back(url):
        sent = len(depot.pushes)
        app = await start_app(stacks(), await restore(dump, url), **depot.program())
        await ask(app, "SetSyncPaused", connector="warehouse", paused=False)
        await eventually(lambda: has_caught_up(app))
        assert {row["id"] for row in await app.client.query("shop.products")} == {"kettle", "urn"}
        with pytest.raises(Conflict, match="difference_unseen"):
            await ask(app, "ReleaseDelivery", connector="warehouse")
        health = {domain["conceptId"]: domain for domain in await ask(app, "Status")}
        assert "delivery is held" in health[PRICE]["lastError"]
        assert (health[PRICE]["outboxDepth"], health[PRODUCT]["driftCount"]) == (1, 2)
        assert len(depot.pushes) == sent
        return app

    other = await stacks().enter_async_context(embedded_postgres(tmp_path / "b", {"fsync": "off"}))
    app = await come_back(other)
    await set_prices(app, teapot=400)
    _, prices = sorted(
        (await app.cli("sync", "reconcile", "warehouse", "--dry-run", "--json")).json,
        key=lambda job: job["conceptId"] == PRICE,
    )
    assert [row["id"] for row in prices["differences"]] == ["kettle", "teapot"]
    assert "memql restore release warehouse" in (await app.cli("restore", "status")).out
    assert depot.cents() == {"kettle": 300, "teapot": 300}
    assert (await app.cli("restore", "release", "warehouse")).code == 0
    await eventually(lambda: is_drained(app))
    # The old entry came under its old key, so the target knew it for a repeat.
    assert depot.cents() == {"kettle": 300, "teapot": 400}
    await reconcile(app)
    await eventually(lambda: depot.cents() == {"kettle": 200, "teapot": 400})
    await app.stop()

    app = await come_back(await new_database("template0"))
    await set_prices(app, kettle=500, teapot=500)
    await reconcile(app, dryRun=True)
    sent = len(depot.pushes)
    done = await ask(app, "ReleaseDelivery", connector="warehouse", discard=True)
    assert done == {"released": [PRICE], "discarded": 1}
    await eventually(lambda: depot.cents() == {"kettle": 500, "teapot": 500})
    assert len(depot.pushes) == sent + 2
    content = {push["idempotencyKey"]: push for push in depot.pushes}
    assert all(content[push["idempotencyKey"]] == push for push in depot.pushes)


async def test_runs_do_not_repeat_the_effects_that_the_backup_missed(
    depot, start, database_url, new_database, stacks, tmp_path, monkeypatch
):
    service = await stacks().enter_async_context(Service().running())
    monkeypatch.setenv("MEMQL_EFFECT_DESTINATIONS", service.destinations())
    monkeypatch.setenv("MEMQL_AUTOMATION_CONCURRENCY", "1")
    program = depot.program(mail=NOTIFIER)
    app = await start(**program)

    async def is_idle():
        return len(await runs(app, "succeeded", name="mail.announce")) == 2

    await eventually(is_idle)
    service.upsets["/once/order/begun"].append("hang after")
    for order in ("begun", "waiting"):
        await app.client.put("v1:mail:order", order, {})
        await eventually(lambda: service.held)
    dump = await back_up(database_url, tmp_path / "memql.dump")
    depot.warehouse.stock("urn", "Urn", 3)
    (run,) = await runs(app, "running", name="mail.confirm")
    await app.client.builtin("platform.cancelRun", runId=run["id"])
    await eventually(lambda: "/once/order/waiting" in service.written)
    await app.stop()
    sent = len(service.requests)

    url = await restore(dump, await new_database("template0"))
    app = await start_app(stacks(), url, **program)
    await app.db.pool.execute("UPDATE memql.runners SET expires_at = now()")  # spares the wait

    async def all_three_have_stopped():
        return len(await runs(app, "failed")) == 3 and await has_caught_up(app)

    await eventually(all_three_have_stopped)
    assert {run["error"]["code"] for run in await runs(app, "failed")} == {"effect_uncertain"}
    doubted = await effects(app, status="uncertain")
    assert ["was restored" in effect["cause"] for effect in doubted] == [True] * 3
    assert len(service.requests) == sent

    await app.client.put("v1:mail:order", "new", {})
    depot.warehouse.webhook_url = f"{app.url}/inbound/warehouse"
    await depot.warehouse.announce("product.created", depot.warehouse.stock("cup", "Cup", 1))
    await eventually(lambda: {"/once/order/new", "/once/product/cup"} <= set(service.written))


async def test_a_copy_of_the_files_is_no_restore_until_it_is_declared(depot, stacks, tmp_path):
    """That is what a failover, a snapshot and a point-in-time recovery all look like."""
    async with embedded_postgres(tmp_path / "a", {"fsync": "off"}) as url:
        db = await Database.connect(url)
        await migrate(db)
        await restores.notice(db)
        await db.pool.execute("VACUUM (FULL, FREEZE) memql.mark")
        await db.close()
    subprocess.run(["cp", "-a", tmp_path / "a", tmp_path / "b"], check=True)
    url = await stacks().enter_async_context(embedded_postgres(tmp_path / "b", {"fsync": "off"}))
    app = await start_app(stacks(), url, **depot.program())
    await set_prices(app, kettle=100)
    await eventually(lambda: is_drained(app))
    assert depot.pushes[0]["idempotencyKey"] == f"{PRICE}|kettle|1|warehouse"

    declared = await memql("restore", "declare", "--json", env={"MEMQL_DATABASE_URL": url})

    await set_prices(app, kettle=200)
    status = await ask(app, "RestoreStatus")
    assert (status["id"], status["held"][0]["waiting"]) == (declared.json["id"], 1)
    (entry,) = await ask(app, "ListOutbox", status="pending")
    assert entry["idempotencyKey"] == f"{PRICE}|kettle|2|warehouse|r{status['id']}"


async def test_an_engine_whose_database_is_swapped_under_it_queues_nothing_until_it_notices(
    depot, start, postgres, database_url, new_database, tmp_path, monkeypatch
):
    noticing, notice = asyncio.Event(), restores.notice
    app = await start(**depot.program(), roles=["bff"])

    async def late(db):
        await noticing.wait()
        await notice(db)

    monkeypatch.setattr(restores, "notice", late)
    dump = await back_up(database_url, tmp_path / "memql.dump")
    restored = await restore(dump, await new_database("template0"))
    old, new = (urlsplit(url).path[1:] for url in (database_url, restored))
    swap = (f"DROP DATABASE {old} WITH (FORCE)", f"ALTER DATABASE {new} RENAME TO {old}")
    await run("psql", postgres, *(f"--command={s}" for s in (*swap, f"CREATE DATABASE {new}")))

    async def outcome():
        try:
            await set_prices(app, kettle=100)
        except Unavailable as refusal:
            return "refused" if "has just been restored" in refusal.message else None
        return "written"

    assert await eventually(outcome) == "refused"
    noticing.set()

    async def is_written():
        return await outcome() == "written"

    await eventually(is_written)
    # A target that was added after the backup comes back with today's program.
    await app.apply(depot.program(t='@mirroredTo("warehouse") concept label { }')["domains"])
    held = (await ask(app, "RestoreStatus"))["held"]
    assert [(hold["conceptId"], hold["waiting"]) for hold in held] == [
        (PRICE, 1),
        ("v1:t:label", 0),
    ]
