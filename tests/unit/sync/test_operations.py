"""Binding, pausing, health, leases and moving an origin."""

import asyncio
import contextlib
import itertools

import pytest

from memql.errors import Forbidden, Invalid, MirrorWriteRefused, NotFound
from memql.sync.contract import ConnectorError
from tests.harness import eventually, install
from tests.unit.sync.support import (
    ITEM,
    ITEM_FIELDS,
    MIRROR,
    ORIGIN,
    PRICE,
    SECRET,
    SPEC,
    Gate,
    at,
    mentioning,
    raising,
)

STATE = "v1:platform:syncState"
OWNED = f'@mirroredTo("acme")\nconcept item {ITEM_FIELDS}\n'


async def test_a_missing_secret_is_a_condition_that_mends_without_a_restart(launch, acme):
    site = await launch(secret={}, backfilled=False)
    await site.price("a", 1)
    await site.health(PRICE, outbox_depth=1, last_error=mentioning("Secret acme is missing"))
    assert "token" in site.app.engine.sync.unbound("acme")

    site.app.engine.credentials.secrets["acme"] = dict(SECRET)
    await site.health(PRICE, outbox_depth=0, last_error=None)
    assert site.app.engine.sync.unbound("acme") is None

    site.app.engine.credentials.secrets["acme"]["token"] = "rotated"
    await eventually(lambda: acme.bindings[-1][0]["token"] == "rotated")


async def test_a_mirror_that_its_connector_does_not_serve_says_so(launch, acme):
    acme.domains = lambda *_: []
    site = await launch(backfilled=False)

    await site.health(ITEM, last_error=mentioning("nothing fills this mirror"))


async def test_subscribing_is_retried_and_its_failure_shown_without_the_secret(launch, acme):
    acme.ensure_subscriptions = raising(ConnectorError(f"{SECRET['token']} is refused"))
    site = await launch()
    await site.health(ITEM, last_error="cannot subscribe to webhooks: <redacted> is refused")

    del acme.ensure_subscriptions

    await site.health(ITEM, last_error=None)


async def test_a_backlog_shows_when_no_drain_has_ever_run(launch):
    site = await launch(roles=["bff"], backfilled=False)
    await site.price("a", 1)
    await site.post({"id": "1"})

    await site.health(PRICE, outbox_depth=1, lag_seconds=lambda lag: lag > 0)
    shown = {domain["conceptId"]: domain for domain in await site.call("Status")}
    assert (shown[ITEM]["inboundDepth"], shown[PRICE]["outboxDepth"]) == (1, 1)


async def test_turning_sync_off_stops_delivery_and_nothing_else(launch, acme):
    site = await launch(ENABLED=False)
    await site.price("a", 1)
    await site.announce("upsert", "1", name="Kettle", at=at(1))

    assert await site.item("1")
    with pytest.raises(MirrorWriteRefused):
        await site.client.put(ITEM, "1", {"name": "Mine"})
    await site.health(PRICE, outbox_depth=1, last_error=mentioning("MEMQL_SYNC_ENABLED"))
    assert not acme.tried


@pytest.mark.parametrize("switch", ["command", "spec"])
async def test_paused_work_waits_and_then_goes_on(site, acme, switch):
    async def pause(paused):
        if switch == "command":
            await site.pause(paused)
        else:
            await site.app.apply(MIRROR + ORIGIN, {"acme": SPEC | {"paused": paused}})
        await site.health(PRICE, paused=paused)

    await pause(True)
    await site.price("a", 1)
    await site.post({"id": "1", "name": "Kettle", "at": at(1)})
    acme.items["1"] = acme.items["2"] = {"name": "Kettle", "at": at(1)}
    job = await site.begin("Backfill")

    await site.health(ITEM, inbound_depth=1, lag_seconds=lambda lag: lag > 0.3)
    assert (acme.tried, await site.mirror()) == ([], {})
    assert "pause" in (await site.call("Job", jobId=job))["blockedBy"]

    await pause(False)
    await site.ending(job)
    await site.settled()
    await site.entries("delivered", 1)
    assert [(r["status"], r["attempts"]) for r in await site.requests()] == [("processed", 1)]
    assert await site.mirror() == acme.items


async def test_pausing_one_domain_stops_its_running_job_and_no_other_domain(launch, acme):
    acme.items = {key: {"name": key} for key in "abcdef"}
    acme.on_list = gate = Gate(lambda cursor: cursor)
    site = await launch(backfilled=False)
    await site.health(ITEM, backfill_cursor="c")

    await site.pause(concept=ITEM)
    gate.opened.set()
    await site.price("a", 1)

    await site.entries("delivered", 1)
    assert len(await site.mirror()) == 3
    await site.pause(False)
    await site.health(ITEM, backfill_status="complete")


async def test_the_health_rows_history_is_a_bounded_timeline(launch, monkeypatch):
    monkeypatch.setattr("memql.sync.timeline.KEPT_VERSIONS", 3)
    site = await launch(ORIGIN, POLL_SECONDS=600)
    (state,) = await eventually(lambda: site.client.query("platform.syncStatesAll"))

    for paused in (True, True, False, True, False, False):
        await site.pause(paused)

    history = await site.client.history(STATE, state["id"])
    assert [version.payload["paused"] for version in history] == [False, True, False]
    assert [state["id"]] == [domain["id"] for domain in await site.call("Status")]


async def test_the_health_row_follows_what_happens(site):
    await site.announce("upsert", "1", name="Kettle", at=at(2))
    await site.announce("upsert", "1", name="Kettle", at=at(1))

    async def recorded():
        states = await site.client.query("platform.syncStatesAll", connector="acme")
        return [(s["payload"]["direction"], s["payload"]["staleCount"]) for s in states] == [
            ("inbound", 1),
            ("outbound", 0),
        ]

    await eventually(recorded)


async def test_only_an_owner_operates_sync_or_reads_its_rows(site):
    await site.price("a", 1)
    admin = await site.app.client_for("ada", "admin")

    with pytest.raises(Forbidden):
        await admin.builtin("platform.datasyncSetSyncPaused", connector="acme", paused=True)
    with pytest.raises(Forbidden):
        await admin.builtin("platform.datasyncStatus", connector="no such")
    assert await admin.query("platform.syncStatesAll") == []
    origins = {row["conceptId"]: row for row in await admin.builtin("platform.dataOrigins")}
    assert [origins[key]["dataState"] for key in (ITEM, PRICE, STATE)] == [
        "mirror",
        "origin",
        "native",
    ]
    assert (origins[PRICE]["origin"], origins[PRICE]["connectors"]) == ("memql", ["acme"])


async def test_a_replica_that_has_yet_to_hear_of_a_swap_operates_under_the_new_program(
    launch, monkeypatch
):
    monkeypatch.setattr("memql.store.programs.Programs.follow", lambda self: self.refresh())
    site = await launch(roles=["bff"], backfilled=False)

    for edition, call in enumerate([site.pause, lambda: site.call("Status")]):
        await install(site.app.db, f"// {edition}\n{MIRROR}", {"acme": SPEC})
        assert [domain["conceptId"] for domain in await call()] == [ITEM]
    await install(site.app.db, OWNED, {"acme": SPEC})
    with pytest.raises(Invalid, match="not_a_mirror"):
        await site.call("StartBackfill", connector="acme")


async def test_an_unknown_connector_or_concept_is_named(site):
    with pytest.raises(NotFound, match="acne"):
        await site.call("StartBackfill", connector="acne")
    with pytest.raises(NotFound, match=f"it syncs {ITEM}, {PRICE}"):
        await site.pause(concept="item")


@pytest.mark.parametrize("value", ["0", "many"])
async def test_a_bad_setting_stops_start_up(launch, value):
    with pytest.raises(Invalid, match="MEMQL_SYNC_BACKOFF_BASE_SECONDS"):
        await launch(BACKOFF_BASE_SECONDS=value)


async def test_delivery_needs_no_hint(launch, monkeypatch):
    monkeypatch.setattr("memql.store.hints.Hints.send", lambda *_: None)
    site = await launch(ORIGIN)

    await site.price("a", 1)

    await site.entries("delivered", 1)


async def test_losing_every_database_connection_loses_no_work(launch, acme):
    site = await launch(CLAIM_TTL_SECONDS=1)
    await site.pause()
    for n in range(40):
        await site.price(f"row {n % 4}", n)
        await site.post({"id": str(n), "name": "Kettle", "at": at(1)})
    cuts, resumed = iter([True] * 2), asyncio.Event()

    async def cut(_):
        await resumed.wait()
        if len(acme.tried) in (10, 25) and next(cuts, False):
            async with site.db.session() as connection:
                await connection.execute(
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                    "WHERE datname = current_database() AND pid <> pg_backend_pid()"
                )

    acme.on_push, acme.concurrency = cut, 1
    await site.pause(False)
    resumed.set()
    await eventually(lambda: len({entry.key for entry in acme.pushed}) == 40)

    site = await launch(None, roles=["bff"])  # whose connections were not cut
    await site.entries("delivered", 40)
    await site.settled()
    assert len(await site.mirror()) == 40
    assert all(acme.versions(f"row {n}") == sorted(acme.versions(f"row {n}")) for n in range(4))
    assert next(cuts, None) is None


async def test_of_two_drains_one_delivers_and_a_clean_handover_repeats_nothing(launch, acme):
    first = await launch(ORIGIN)
    await first.price("a", 0)
    await first.entries("delivered", 1)
    site = await launch(None)
    acme.on_push = gate = Gate()
    for cents in range(1, 4):
        await site.price("a", cents)
    await gate.reached.wait()

    stopping = asyncio.create_task(first.app.stop())
    asyncio.get_running_loop().call_later(0.2, gate.opened.set)
    await stopping

    assert {entry["attempts"] for entry in await site.entries("delivered", 4)} == {1}
    assert [entry.version for entry in acme.tried] == [1, 2, 3, 4]


async def test_a_deposed_drain_records_nothing_and_its_successor_waits_out_the_claim(launch, acme):
    site = await launch(ORIGIN, CLAIM_TTL_SECONDS=3)
    acme.on_push = gate = Gate()
    await site.price("a", 1)
    await gate.reached.wait()
    claimed_until = await site.db.pool.fetchval("SELECT claimed_until FROM memql.outbox")

    await site.db.pool.execute("UPDATE memql.leases SET epoch = epoch + 1, expires_at = now()")
    gate.opened.set()

    (entry,) = await site.entries("delivered", 1)
    assert (entry["attempts"], [e.uncertain for e in acme.tried]) == (2, [False, True])
    assert await site.db.pool.fetchval("SELECT closed_at FROM memql.outbox_closed") > claimed_until


async def steps(site, **args):
    return [
        step["holds"] for step in (await site.call("MoveCheck", conceptId=ITEM, **args))["steps"]
    ]


async def test_an_origin_moves_there_and_back_under_live_writes(launch, acme):
    acme.items = {"a": {"name": "theirs", "at": at(1)}}
    site = await launch(MIRROR)
    replica = await launch(None, roles=["bff"])
    numbers = itertools.count(2)

    async def keep_writing():
        for n in numbers:
            with contextlib.suppress(MirrorWriteRefused):
                await replica.client.put(ITEM, "a", {"name": f"ours {n}"})
            acme.items["a"] = {"name": f"theirs {n}", "at": at(n)}
            await replica.post({"id": "a", **acme.items["a"]})

    async def authors():
        history = await site.client.history(ITEM, "a")
        by_connector = (version.created_by == "connector:acme" for version in history)
        return ["theirs" if theirs else "ours" for theirs, _ in itertools.groupby(by_connector)]

    async def have_been(*expected):
        async def check():
            return await authors() == list(expected)

        await eventually(check)

    assert await steps(site) == [False, None, False, False]
    await site.reconcile()
    assert await steps(site) == [True, None, False, False]

    async with asyncio.TaskGroup() as tasks:
        writing = tasks.create_task(keep_writing())
        await site.health(ITEM, last_inbound_at=bool)
        assert (await steps(site))[1] is False
        await site.app.apply(OWNED)
        await have_been("theirs", "ours")
        await eventually(lambda: acme.copies.get("a", {}).get("name", "").startswith("ours"))
        assert acme.pushed[0].remote_id == "a"
        await site.app.apply(MIRROR)
        await have_been("theirs", "ours", "theirs")
        writing.cancel()

    await site.settled()
    await site.reconcile()
    assert await authors() == ["theirs", "ours", "theirs"]
    assert await site.mirror() == acme.items
    states = await site.client.query("platform.syncStatesAll")
    assert [state["payload"]["direction"] for state in states] == ["inbound"]


async def test_move_check_follows_a_move_to_a_connector(launch, acme):
    site = await launch(OWNED, backfilled=False)
    acme.on_push = gate = Gate()
    await site.client.put(ITEM, "a", {"name": "ours"})
    assert await steps(site, to="acme") == [False, None, False, False]
    assert await steps(site) == [None, None, True, False]

    gate.opened.set()
    await site.entries("delivered", 1)
    assert await steps(site, to="acme") == [True, None, False, False]
    assert await steps(site) == [None, None, True, True]

    await site.app.apply(MIRROR)
    await site.health(ITEM, backfill_status="complete")
    assert await steps(site, to="acme") == [None, None, True, True]
