"""Backfill, polling and reconcile."""

from datetime import UTC, datetime, timedelta

import pytest

from memql.errors import Conflict
from memql.sync import jobs
from memql.sync.contract import ConnectorError, NotServed, Outage, Page, Permanent, Ref, Rejected
from tests.harness import eventually
from tests.unit.sync.support import (
    ITEM,
    MIRROR,
    ORIGIN,
    PRICE,
    Gate,
    answering,
    at,
    mentioning,
    nothing,
    raising,
)

DEEP = "f"
"""The cursor of the third page."""


def item(name, second=1):
    return {"name": name, "at": at(second)}


@pytest.fixture(autouse=True)
def stocked(acme):
    acme.items = {key: item(key) for key in "abcdefgh"}


def cursors(acme):
    return [cursor for cursor, _ in acme.listed]


def found(job):
    return [(row["id"], row["kind"], row["fields"]) for row in job["differences"]]


async def test_a_mirror_is_backfilled_once_when_first_bound_and_again_if_remapped(site, acme):
    assert await site.mirror() == acme.items
    await site.app.apply(MIRROR)
    await site.reconcile()
    assert cursors(acme).count(None) == 2

    acme.map_by(mapping="with stock")
    acme.items["a"]["stock"] = 5
    await site.app.apply(MIRROR + ORIGIN)

    await eventually(lambda: _mirrors(site, acme))
    assert len(await site.client.history(ITEM, "b")) == 1


async def _mirrors(site, acme):
    return await site.mirror() == acme.items


async def test_a_backfill_goes_on_from_its_cursor_after_a_restart(launch, acme):
    acme.on_list = gate = Gate(lambda cursor: cursor == DEEP)
    first = await launch(backfilled=False)
    await first.health(ITEM, backfill_status="running", backfill_cursor=DEEP)
    assert set(await first.mirror()) == set("abcdef")
    with pytest.raises(Conflict, match="is running"):
        await first.begin("Backfill", restart=True)
    await first.app.stop()
    acme.listed.clear()
    gate.opened.set()

    site = await launch(None)

    await site.health(ITEM, backfill_status="complete", backfill_cursor=None)
    assert cursors(acme) == [DEEP]
    assert await site.mirror() == acme.items


@pytest.mark.parametrize("error", [Outage("it answered 503"), ConnectorError("it sent HTML")])
async def test_a_failed_backfill_shows_why_and_resumes_by_itself(launch, acme, error):
    acme.on_list = raising(error, lambda cursor: cursor == DEEP)
    site = await launch(backfilled=False)
    await site.health(ITEM, backfill_status="failed", last_error=mentioning(str(error)))

    acme.on_list = nothing

    await site.health(ITEM, backfill_status="complete", last_error=None)
    assert cursors(acme).count(None) == 1
    assert await site.mirror() == acme.items


async def test_restart_forgets_a_cursor_that_the_origin_refuses(launch, acme):
    acme.on_list = raising(Permanent("bad cursor"), lambda cursor: cursor == DEEP)
    site = await launch(backfilled=False, BACKOFF_BASE_SECONDS=600)
    await site.health(ITEM, backfill_status="failed")
    acme.page_size = 4

    job = await site.ending(await site.begin("Backfill", restart=True))

    assert (job["status"], job["checked"], job["applied"]) == ("complete", 8, 2)


async def test_throttling_is_waited_out_at_the_same_cursor(site, acme):
    refusals = iter(range(6))
    acme.listed.clear()
    throttled = Outage("throttled", retry_after=0.001)
    acme.on_list = raising(throttled, lambda cursor: cursor and next(refusals, None) is not None)

    job = await site.reconcile()

    assert (job["status"], job["drift"]) == ("complete", 0)
    assert cursors(acme) == [None, *["c"] * 7, DEEP]


async def test_one_bad_record_is_set_aside_and_the_rest_of_its_page_goes_on(launch, acme):
    acme.items["b"]["stock"] = "many"
    site = await launch()
    assert set(await site.mirror()) == set("acdefgh")
    await site.health(ITEM, rejected_count=1, last_error=mentioning("field stock"))

    acme.items["c"] = {"at": at(2)}
    assert found(await site.reconcile()) == [
        ("b", "rejected", ["stock"]),
        ("c", "rejected", ["name"]),
    ]
    assert await site.item("c") == item("c")

    del acme.items["b"], acme.items["c"]
    await site.reconcile()
    await site.health(ITEM, rejected_count=0, last_error=None)


@pytest.mark.parametrize("field", ["at", None])
async def test_a_page_read_before_a_webhook_does_not_undo_it(launch, acme, field):
    acme.map_by(version_field=field)
    acme.gets = False
    acme.after_list = gate = Gate(lambda cursor: cursor is None)
    site = await launch(backfilled=False)
    await gate.reached.wait()
    await site.announce("upsert", "a", **item("newer", 2))
    await site.announce("delete", "b")

    gate.opened.set()

    await site.health(ITEM, backfill_status="complete")
    assert (await site.item("a"), await site.item("b")) == (item("newer", 2), None)


@pytest.mark.parametrize("gets", [True, False])
async def test_reconcile_lists_then_heals_what_changed_is_missing_or_was_deleted(
    launch, acme, gets
):
    acme.gets = gets
    site = await launch()
    before = await site.mirror()
    acme.items |= {"a": item("renamed", 2), "b": item("b") | {"stock": 1}, "z": item("z")}
    del acme.items["c"]
    expected = [
        ("a", "changed", ["at", "name"]),
        ("b", "changed", ["stock"]),
        ("z", "missing", []),
        ("c", "deleted", []),
    ]

    rehearsal = await site.reconcile(dryRun=True)
    assert (found(rehearsal), rehearsal["drift"], rehearsal["applied"]) == (expected, 4, 0)
    assert await site.mirror() == before
    await site.health(ITEM, last_reconcile_at=None)

    healing = await site.reconcile()
    assert (healing["drift"], healing["applied"]) == (4, 4)
    assert await site.mirror() == acme.items
    await site.health(ITEM, drift_count=4, last_reconcile_at=bool)

    assert (await site.reconcile())["drift"] == 0
    await site.health(ITEM, drift_count=0)


async def test_a_listing_that_fails_part_way_deletes_nothing(site, acme):
    del acme.items["a"]
    acme.on_list = raising(ConnectorError("it answered 500"), lambda cursor: cursor)

    job = await site.reconcile()

    assert (job["status"], job["error"]) == ("failed", "it answered 500")
    assert len(await site.mirror()) == 8
    await site.health(
        ITEM, last_reconcile_at=None, last_attempt_at=bool, last_error=mentioning("500")
    )


async def test_an_absence_that_cannot_be_confirmed_deletes_nothing(site, acme):
    del acme.items["a"]
    acme.on_get = answering(ConnectorError("it answered 500"))

    assert (await site.reconcile())["status"] == "failed"
    assert await site.item("a")


@pytest.mark.parametrize("error", [ConnectorError("it answered 500"), Permanent("it answered 400")])
async def test_a_record_that_cannot_be_fetched_holds_up_no_other_deletion(site, acme, error):
    del acme.items["a"], acme.items["b"]
    acme.on_get = answering(error, lambda ref: ref.id == "a")

    job = await site.reconcile()

    assert (job["status"], job["applied"], job["rejected"]) == ("complete", 1, 1)
    assert (await site.item("a"), await site.item("b")) == (item("a"), None)
    await site.health(ITEM, rejected_count=1, last_error=mentioning(str(error)))


async def test_a_page_that_is_being_retried_shows_why_until_it_is_read(site, acme):
    gate = Gate()

    async def fail_once(_):
        acme.on_list = gate
        raise ConnectorError("no answer within 10 s")

    acme.on_list = fail_once
    job = await site.begin("Reconcile")
    await site.health(ITEM, last_error="reconcile is retrying: no answer within 10 s")

    acme.on_list = later = Gate(lambda cursor: cursor == DEEP)
    gate.opened.set()

    await site.health(ITEM, last_error=None)
    later.opened.set()
    assert (await site.ending(job))["status"] == "complete"


async def test_a_row_that_the_origin_cannot_tell_about_is_left_as_it_is(site, acme):
    del acme.items["a"]
    acme.on_get = answering(Ref(ITEM, "a"))

    assert (await site.reconcile())["drift"] == 0
    await site.announce("touch", "a")

    assert (await site.item("a"), acme.fetched) == (item("a"), ["a", "a"])


async def test_a_suddenly_empty_listing_is_believed_only_when_forced(site, acme):
    acme.items.clear()

    assert "--force" in (await site.reconcile())["error"]
    assert len(await site.mirror()) == 8

    assert (await site.reconcile(force=True))["applied"] == 8
    assert await site.mirror() == {}


async def test_a_listing_with_nameless_records_proves_no_absence(launch, acme):
    acme.gets = False
    site = await launch()
    acme.on_list = answering(Page([Rejected(ITEM, None, "no id")], None), lambda c: c == DEEP)

    assert "no id" in (await site.reconcile())["error"]
    assert len(await site.mirror()) == 8


@pytest.mark.parametrize("gets", [True, False])
async def test_a_record_that_one_listing_skipped_is_kept(launch, acme, gets):
    acme.gets = gets
    site = await launch()
    once = iter([True])
    acme.on_list = answering(Page([], DEEP), lambda cursor: cursor == "c" and next(once, False))

    job = await site.reconcile()

    assert (job["status"], job["drift"]) == ("complete", 0)
    assert await site.mirror() == acme.items


async def test_one_reconcile_corrects_the_webhooks_that_were_waiting_when_it_began(site, acme):
    acme.on_apply = gate = Gate()
    await site.post({"id": "since-deleted", **item("late")})
    await gate.reached.wait()
    job = await site.begin("Reconcile")

    async def has_begun():
        return (await site.call("Job", jobId=job))["status"] != "queued"

    await eventually(has_begun)
    gate.opened.set()

    assert (await site.ending(job))["drift"] == 1
    assert await site.mirror() == acme.items


async def test_a_row_written_since_the_sweep_began_is_spared(launch, acme):
    acme.gets = False
    site = await launch()
    acme.on_list = gate = Gate(lambda cursor: cursor == DEEP)
    job = await site.begin("Reconcile")
    await gate.reached.wait()
    await site.announce("upsert", "a2", **item("not listed yet"))

    gate.opened.set()

    assert (await site.ending(job))["drift"] == 0
    assert await site.item("a2")


async def test_an_origin_whose_versions_went_back_is_drift_that_only_force_heals(site, acme):
    acme.items["a"] = item("restored", 0)

    job = await site.reconcile()
    assert (found(job), job["applied"]) == ([("a", "older", ["at", "name"])], 0)

    await site.reconcile(force=True)
    assert await site.mirror() == acme.items


async def test_a_listing_that_goes_in_circles_fails(site, acme):
    acme.on_list = answering(Page([], "again"))

    assert "circles" in (await site.reconcile())["error"]


async def test_reconcile_runs_by_itself_at_its_interval(launch, acme):
    acme.map_by(reconcile_every=timedelta(seconds=0.05))
    site = await launch()

    del acme.items["a"]

    await eventually(lambda: _mirrors(site, acme))


async def test_a_poll_reaches_back_before_the_last_listing_and_deletes_nothing(launch, acme):
    acme.map_by(poll_every=timedelta(seconds=0.05))
    site = await launch()
    del acme.items["a"]
    acme.items["z"] = item("z")

    await eventually(lambda: site.item("z"))

    assert await site.item("a")
    assert timedelta(minutes=1) < datetime.now(UTC) - acme.listed[-1][1] < timedelta(minutes=3)


async def test_a_connector_that_cannot_list_is_skipped_and_not_asked_again(launch, acme):
    acme.on_list = raising(NotServed("cannot list"))
    site = await launch(backfilled=False)

    assert (await site.reconcile())["status"] == "skipped"

    await site.health(ITEM, backfill_status="none", last_error=None)
    assert len(acme.listed) <= 2


async def test_the_operators_request_is_made_once_for_each_key(site):
    reconciles = "SELECT count(*) FROM memql.sync_jobs WHERE kind = 'reconcile' AND concept = $1"
    await jobs.request(site.db, "acme", "reconcile", key="monday")
    await site.health(ITEM, last_reconcile_at=bool)

    for key, count in [("monday", 1), ("tuesday", 2)]:
        await jobs.request(site.db, "acme", "reconcile", key=key)
        assert await site.db.pool.fetchval(reconciles, ITEM) == count


async def test_reconcile_finds_and_heals_pushed_copies_under_a_new_key(launch, acme):
    site = await launch(ORIGIN)
    for row_id in "abc":
        await site.price(row_id, 1)
    await site.price("retired", 1, active=False)
    await site.entries("delivered", 4)
    acme.copies["a"] = {"cents": 99}
    del acme.copies["b"], acme.copies["retired"]

    rehearsal = await site.reconcile(PRICE, dryRun=True)
    assert found(rehearsal) == [("a", "changed", ["cents"]), ("b", "missing", [])]
    assert await site.entries() == []

    assert (await site.reconcile(PRICE))["applied"] == 2
    await site.entries("delivered", 6)
    assert acme.copies == {row_id: {"cents": 1} for row_id in "abc"}
    assert len({entry.key for entry in acme.pushed}) == 6
    await site.health(PRICE, drift_count=2)


async def test_reconcile_leaves_alone_what_is_on_its_way_or_was_given_up(launch, acme):
    site = await launch(ORIGIN, BACKOFF_BASE_SECONDS=600)
    for row_id, error in [("dead", Permanent("no")), ("failing", ConnectorError("no"))]:
        acme.on_push = answering(error)
        await site.price(row_id, 1)
        await site.entries("failed" if row_id == "failing" else "dead", 1)

    job = await site.reconcile(PRICE)

    assert (found(job), job["applied"]) == ([("dead", "missing", [])], 0)
