"""Erasing a mirror's row, and a row that is pushed."""

from datetime import UTC, datetime, timedelta

import pytest

from memql.errors import Conflict, Unavailable
from memql.language.values import format_instant
from memql.sync.contract import Outage, Page, Permanent, Record
from memql.sync.domains import STATE
from tests.dumps import tables_holding
from tests.harness import eventually
from tests.unit.sync.support import ITEM, MIRROR, PRICE, Gate, answering, at

NAME = "Zoë Quillfeather"
TRACE = "Quillfeather"
CLIENT = '@mirroredTo("acme")\nconcept client { name string! }\n'


async def erase(site, row_id="a", concept=ITEM):
    return await site.client.builtin("platform.erase", conceptId=concept, rowId=row_id)


async def holding(traces, *tables):
    async def check():
        return set(tables) <= await traces()

    await eventually(check)


@pytest.fixture
def traces(database_url):
    return lambda: tables_holding(database_url, TRACE)


@pytest.fixture
async def site(acme, launch):
    acme.items = {"a": {"name": NAME, "at": at(5)}, "b": {"name": "Somebody Else", "at": at(5)}}
    return await launch()


async def test_a_record_goes_only_once_its_origin_has_let_it_go(site, acme, traces):
    await site.announce("upsert", "a", name=f"{TRACE}, a name that was never stored", at=at(1))
    await site.announce("upsert", "a", name=NAME, stock=TRACE, at=at(6))
    await site.announce("upsert", "b", name="Somebody New", at=at(6))
    await holding(traces, ITEM, "versions", "inbound", "runs", "set_aside", STATE)
    with pytest.raises(Conflict, match="origin_has_record"):
        await erase(site)

    del acme.items["a"]
    report = await erase(site)

    assert await traces() == set()
    assert (report["versions"], report["webhooks"]) == (2, 2)
    assert [(v.version, v.retired, v.payload) for v in await site.client.history(ITEM, "a")] == [
        (3, True, {})
    ]
    assert ["Somebody New" in request["body"] for request in await site.requests()].count(True) == 1


async def test_nothing_is_erased_while_the_origin_cannot_be_asked(site, acme):
    acme.on_get = answering(Outage("acme is down"))
    with pytest.raises(Unavailable, match="acme is down"):
        await erase(site)
    await site.pause()
    with pytest.raises(Unavailable, match="paused"):
        await erase(site)
    assert (await site.item("a"))["name"] == NAME


async def test_a_webhook_that_is_held_for_a_paused_domain_goes_too(site, acme, traces):
    del acme.items["a"]
    await site.announce("delete", "a", at=at(9))
    await site.pause()
    await site.post({"id": "a", "name": NAME, "at": at(7)})
    held = "SELECT count(*) FROM memql.inbound WHERE due_at = 'infinity'"
    await eventually(lambda: site.db.pool.fetchval(held))

    await erase(site)

    assert await traces() == set()


@pytest.mark.parametrize("gets", [True, False])
async def test_old_news_does_not_revive_it_and_a_real_return_does(acme, launch, traces, gets):
    old = {"name": NAME, "at": at(5)}
    acme.gets, acme.items = gets, {"a": old, "b": {"name": "Somebody Else"}}
    site = await launch()
    del acme.items["a"]
    if not gets:
        with pytest.raises(Conflict, match="origin_unconfirmed"):
            await erase(site)
        assert await site.call("ListRejected", connector="acme") == []
        await site.reconcile()
    await erase(site)

    for _ in ("a late webhook", "its redelivery"):
        await site.announce("upsert", "a", name=NAME, at=at(8))
    acme.on_list = answering(Page([Record(ITEM, "a", old)], None))
    await site.reconcile()
    await site.settled()
    assert await site.item("a") is None
    assert await traces() == set()

    tomorrow = format_instant(datetime.now(UTC) + timedelta(days=1))
    acme.items["a"] = {"name": "A new record", "at": tomorrow}
    await site.announce("upsert", "a", **acme.items["a"])
    assert await site.item("a") == acme.items["a"]


async def test_a_target_is_told_to_retire_it_under_a_new_key(acme, launch, traces):
    site, client = await launch(MIRROR + CLIENT), "v1:t:client"
    acme.on_push = answering(Permanent(f"we will not take {NAME}"))
    await site.client.put(client, "a", {"name": NAME})
    await site.entries("dead", 1)
    acme.on_push = Gate()
    for _ in ("in flight", "waiting"):
        await site.client.put(client, "a", {"name": NAME})
    await acme.on_push.reached.wait()
    claimed_until = await site.db.pool.fetchval("SELECT max(claimed_until) FROM memql.outbox")
    await holding(traces, "outbox_closed", STATE)

    assert (await erase(site, concept=client))["outboxEntries"] == 3

    assert await traces() == set()
    assert await site.db.pool.fetchval("SELECT due_at FROM memql.outbox") == claimed_until
    acme.on_push.opened.set()
    await eventually(lambda: acme.versions("a") == [2])
    await site.db.pool.execute("UPDATE memql.outbox SET due_at = now()")  # the claim has run out
    await site.client.put(client, "a", {"name": "Somebody New"})
    await eventually(lambda: acme.versions("a") == [2, 4, 5])
    assert (acme.pushed[1].action, acme.pushed[1].payload_json) == ("retire", b"{}")
    assert len({entry.key for entry in acme.tried}) == len(acme.tried)


async def test_other_rows_entries_stay(site, acme):
    await site.pause(concept=PRICE)
    await site.price("a", 1)
    await site.price("b", 2)
    await erase(site, concept=PRICE)
    await site.pause(False)
    await site.entries("delivered", 2)
    assert acme.copies == {"a": {}, "b": {"cents": 2}}
