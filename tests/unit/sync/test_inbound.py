"""From a webhook's arrival to the mirror."""

import asyncio
from decimal import Decimal

import pytest

from memql.errors import NotFound
from memql.sync.contract import ConnectorError, Outage, Permanent
from tests.harness import eventually
from tests.unit.sync.support import (
    ITEM,
    MIRROR,
    ORIGIN,
    PRICE,
    SECRET,
    Gate,
    answering,
    at,
    mentioning,
    raising,
)

WATCHER = """
concept seen { source string!  body string! }
mutation seen see {
  args { source string!  body string! }
  insert { source: args.source, body: args.body }
}
query seen allSeen {
  paginate 10
}
@trigger(event="node.created", concept="v1:platform:inboundRequest")
automation watch {
  args { source string!  body string! }
  mutation see(source: args.source, body: args.body)
}
"""


async def test_a_webhook_is_written_by_the_connector_and_stamped_processed(site):
    request = await site.announce("upsert", "gid://shop/1", name="Kettle", at=at(1))

    row = await site.client.get(ITEM, "gid://shop/1")
    assert (row.created_by, row.payload["name"]) == ("connector:acme", "Kettle")
    assert (request["status"], request["appliedCount"], request["attempts"]) == ("processed", 1, 1)
    await site.health(ITEM, last_inbound_at=bool, lag_seconds=lambda lag: lag > 86_400)


async def test_the_shipped_automation_routes_it_and_a_bundles_own_sees_it(launch, monkeypatch):
    monkeypatch.setattr("memql.sync.staging.UNROUTED_SECONDS", 3600)
    site = await launch(MIRROR + WATCHER)

    await site.announce("upsert", "1", name="Kettle", at=at(1))

    assert await site.item("1")
    (seen,) = await eventually(lambda: site.client.query("t.allSeen"))
    assert seen["payload"]["source"] == "acme"
    assert "Kettle" in seen["payload"]["body"]


async def test_a_request_staged_with_no_drain_and_no_event_is_applied_later(launch, monkeypatch):
    monkeypatch.setattr("memql.sync.staging.UNROUTED_SECONDS", 0.05)
    monkeypatch.setattr("memql.sync.staging.events.addressed", lambda *_: [])
    receiver = await launch(roles=["bff"], backfilled=False)
    assert await receiver.post({"id": "1", "name": "Kettle", "at": at(1)}) == 202
    await receiver.app.stop()

    site = await launch(None)

    await eventually(lambda: site.item("1"))


async def test_what_is_not_proven_is_not_staged(launch):
    site = await launch()
    assert await site.post({"id": "1"}, key="wrong") == 401
    async with site.app.http.post("/inbound/nobody", data=b"{}") as response:
        assert response.status == 404
    del site.app.engine.credentials.secrets["acme"]["webhookSecret"]
    assert await site.post({"id": "1"}) == 503

    assert await site.requests() == []


async def test_both_keys_work_during_a_rotation_and_credentials_are_not_staged(launch):
    site = await launch(secret=SECRET | {"previousWebhookSecret": "the-old-key"})

    assert await site.post({"id": "1"}, "ping", key="the-old-key", Authorization="Basic x") == 202
    assert await site.post({"id": "2"}, "ping") == 202

    await site.settled()
    assert [(r["headersJson"], r["ignoredCount"]) for r in await site.requests()] == [
        ('{"x-event": "ping"}', 1)
    ] * 2


async def test_one_delivery_arriving_many_times_at_once_is_applied_once(site, acme):
    body = {"id": "1", "name": "Kettle", "at": at(1)}

    assert await asyncio.gather(*(site.post(body) for _ in range(8))) == [202] * 8

    await site.settled()
    (request,) = await site.requests()
    assert (request["repeats"], request["appliedCount"]) == (7, 1)
    assert len(await site.client.history(ITEM, "1")) == 1
    assert not acme.fetched


async def test_a_new_event_with_an_earlier_ones_body_is_not_lost(site, acme):
    for name in ("first", "second"):
        acme.items["1"] = {"name": name}
        await site.announce("touch", "1")
        assert await site.item("1") == {"name": name}
    assert len(await site.requests()) == 1


async def test_an_older_webhook_is_recorded_stale(site):
    await site.announce("upsert", "1", name="new", at=at(2))

    request = await site.announce("upsert", "1", name="old", at=at(1))

    assert (request["status"], request["staleCount"], request["appliedCount"]) == (
        "processed",
        1,
        0,
    )
    assert (await site.item("1"))["name"] == "new"
    await site.health(ITEM, stale_count=1)


async def test_a_write_replaces_the_payload_and_keeps_every_digit(site):
    big, exact = 2**70 + 1, Decimal("0.1000000000000000055511")
    await site.announce("upsert", "1", name="Kettle", stock=3, rev=1, at=at(1))

    await site.announce("upsert", "1", name="Kettle", stock=None, rev=[big, exact], at=at(2))

    assert await site.item("1") == {"name": "Kettle", "rev": [big, exact], "at": at(2)}


@pytest.mark.parametrize("version", [{"at": at(2)}, {}])
async def test_a_delete_that_overtakes_its_create_still_wins(site, version):
    await site.announce("delete", "1", **version)
    await site.announce("upsert", "1", name="Kettle", at=at(1))

    assert await site.item("1") is None


async def test_a_deleted_record_keeps_its_history_and_may_return(site):
    await site.announce("upsert", "1", name="Kettle", at=at(1))
    await site.announce("delete", "1", at=at(1))
    assert await site.item("1") is None

    await site.announce("upsert", "1", name="Again", at=at(3))

    history = await site.client.history(ITEM, "1")
    assert [(v.retired, v.payload["name"]) for v in history] == [
        (False, "Kettle"),
        (True, "Kettle"),
        (False, "Again"),
    ]


async def test_a_tie_with_other_content_is_settled_by_the_origin(site, acme):
    await site.announce("upsert", "1", name="first", at=at(1))
    acme.items["1"] = {"name": "third", "at": at(1)}

    request = await site.announce("upsert", "1", name="second", at=at(1))

    assert request["refetchedCount"] == 1
    assert [v.payload["name"] for v in await site.client.history(ITEM, "1")] == ["first", "third"]


async def test_doubts_about_one_record_share_a_fetch_and_none_is_lost(site, acme):
    acme.items["1"] = {"name": "before"}
    acme.on_get = gate = Gate()
    await site.post({"id": "1", "n": 0}, "touch")
    await gate.reached.wait()
    acme.items["1"] = {"name": "after"}
    for n in range(1, 10):
        await site.post({"id": "1", "n": n}, "touch")
    await site.health(ITEM, inbound_depth=0)

    gate.opened.set()
    await site.settled()

    assert await site.item("1") == {"name": "after"}
    assert acme.fetched == ["1", "1"]


async def test_a_doubt_waits_out_an_outage_in_plain_sight(site, acme):
    acme.items["1"] = {"name": "Kettle"}
    acme.on_get = answering(Outage("it answered 503"))
    await site.post({"id": "1"}, "touch")
    await site.health(ITEM, last_error="it answered 503")

    acme.on_get = answering(None)

    await site.settled()
    assert await site.item("1") == {"name": "Kettle"}


async def test_a_delete_that_finds_the_origin_away_is_believed_until_it_is_back(site, acme):
    await site.announce("upsert", "1", name="Kettle", at=at(1))
    acme.on_get = answering(Outage("it answered 503"))

    await site.post({"id": "1"}, "delete")

    async def is_hidden():
        return await site.item("1") is None

    await eventually(is_hidden)
    acme.items["1"] = {"name": "Made again", "at": at(2)}
    acme.on_get = answering(None)
    await site.settled()
    assert await site.item("1") == acme.items["1"]


async def test_the_age_of_a_deleted_records_last_edit_is_not_lag(site):
    await site.announce("upsert", "1", name="Kettle", at=at(1))

    await site.announce("delete", "1", at=at(1))

    await site.health(ITEM, lag_seconds=lambda lag: lag < 86_400)


@pytest.mark.parametrize("bad", [{"stock": "many"}, {"stock": 1, "name": "a\0b"}])
async def test_a_bad_record_fails_alone_with_its_field_until_it_is_mended(site, bad):
    field = "name" if "name" in bad else "stock"

    request = await site.announce("upsert", "1", **{"name": "Kettle", "at": at(1), **bad})

    assert (request["status"], request["rejectedCount"]) == ("failed", 1)
    assert f"field {field}" in request["lastError"]
    (aside,) = await site.call("ListRejected", connector="acme")
    assert (aside["id"], aside["field"]) == ("1", field)
    await site.health(ITEM, rejected_count=1, last_error=mentioning(field))

    await site.announce("upsert", "1", name="Kettle", at=at(2))
    await site.health(ITEM, rejected_count=0, last_error=None)


@pytest.mark.parametrize("row_id", ["", "a\0b", "x" * 5000])
@pytest.mark.parametrize("event", ["upsert", "touch"])
async def test_an_id_that_no_row_can_have_is_set_aside(site, event, row_id):
    assert (await site.announce(event, row_id, name="Kettle"))["rejectedCount"] == 1


@pytest.mark.parametrize("concept", [PRICE, "v1:t:plan", "v1:platform:auditEvent", "v1:t:none"])
async def test_a_connector_writes_its_own_mirrors_and_nothing_else(launch, acme, concept):
    site = await launch(MIRROR + ORIGIN + "concept plan { cents int }")

    request = await site.announce("upsert", "1", concept=concept, cents=1)

    assert "is no mirror that acme serves" in request["lastError"]
    with pytest.raises(NotFound):
        await site.client.get(concept, "1")
    assert acme.bindings[-1][1] == {ITEM, PRICE}


async def test_a_body_that_is_not_text_is_staged_and_fails_visibly(launch):
    site = await launch(INBOUND_MAX_ATTEMPTS=1)

    assert await site.post(b"\xff\x00") == 202

    await site.settled()
    (request,) = await site.requests("failed")
    assert (request["body"], "not valid JSON" in request["lastError"]) == ("", True)
    await site.health(ITEM, last_error=mentioning("a webhook failed"))


@pytest.mark.parametrize(("error", "attempts"), [(ConnectorError("no"), 3), (Permanent("no"), 1)])
async def test_a_failed_request_is_retried_as_its_error_allows_and_can_be_requeued(
    launch, acme, error, attempts
):
    site = await launch(INBOUND_MAX_ATTEMPTS=3)
    acme.on_apply = raising(error)
    request = await site.announce("upsert", "1", name="Kettle", at=at(1))
    assert (request["status"], request["attempts"], request["lastError"]) == (
        "failed",
        attempts,
        "no",
    )
    acme.on_apply = answering(None)

    assert await site.call("RequeueInbound", source="acme") == {"requeued": 1}

    await eventually(lambda: site.item("1"))


async def test_a_request_that_a_drain_died_with_is_applied_by_the_next(launch, acme):
    first = await launch()
    acme.on_apply = gate = Gate()
    await first.post({"id": "1", "name": "Kettle", "at": at(1)})
    await gate.reached.wait()
    await first.app.stop()
    gate.opened.set()

    site = await launch(None)

    await site.settled()
    assert [(r["status"], r["attempts"]) for r in await site.requests()] == [("processed", 2)]
    assert await site.item("1")


async def test_a_failed_request_is_pruned_only_once_it_is_no_longer_tried(launch, acme):
    site = await launch(INBOUND_FAILED_KEEP_HOURS=0.00002, BACKOFF_BASE_SECONDS=600)
    acme.on_apply = raising(ConnectorError("not yet"))
    await site.post({"id": "1"})
    await eventually(lambda: site.requests("failed"))
    acme.on_apply = raising(Permanent("never"))
    await site.post({"id": "2"})

    async def errors_left():
        assert [request.get("lastError") for request in await site.requests()] == ["not yet"]
        return True

    await eventually(errors_left)


async def test_a_drain_locks_no_table_of_a_concept_that_is_not_its_own(launch, acme):
    """With a thousand concepts, a few such statements would fill PostgreSQL's table of locks."""
    site = await launch(MIRROR + "concept other { name string }")
    acme.items["1"] = {"name": "Kettle", "at": at(1)}

    async with site.db.session() as elsewhere:
        await elsewhere.execute('BEGIN; LOCK memql."v1:t:other"')
        await site.announce("touch", "1")

    assert await site.item("1")
