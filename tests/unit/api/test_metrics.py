"""What `/metrics` says of real trouble, and what the logs look like."""

import asyncio
import json
import logging
import re
from datetime import timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families

from memql.api import metrics
from memql.runtime.logs import JsonFormatter, TextFormatter
from memql.sync.contract import NotServed, Permanent
from tests.harness import eventually
from tests.unit.sync.conftest import acme, launch, site
from tests.unit.sync.support import ITEM, PRICE, answering, at, raising

__all__ = ["acme", "launch", "site"]  # the sync tests' fixtures

EVERY_SECOND = '@trigger(schedule="* * * * * *", node="agent")\nautomation tick {\n  return 1\n}\n'


async def scrape(app):
    """`{(name without its prefix, *label values): value}`, with the labels in order of name."""
    async with app.http.get("/metrics", raise_for_status=True) as response:
        families = text_string_to_metric_families(await response.text())
    return {
        (name.removeprefix("memql_"), *(labels[key] for key in sorted(labels))): value
        for family in families
        for name, labels, value, *_ in family.samples
    }


async def shows(app, *labels, **expected):
    """Waits for those values, and gives the scrape. A function among them tests its value."""

    async def check():
        found = await scrape(app)
        for name, wanted in expected.items():
            value = found.get((name, *labels))
            assert (value is not None and wanted(value)) if callable(wanted) else value == wanted, (
                f"{name} is {value}"
            )
        return found

    return await eventually(check)


async def test_a_healthy_installation_shows_zeros_rather_than_nothing(site):
    found = await shows(site.app, "acme", connector_drain_up=1, connector_bound=1)
    assert {name for name, *_ in found} >= metrics.GAUGES.keys() - {
        "schedule_overdue_seconds",
        "mirror_interval_seconds",
        "pipeline_open_runs",
        "pipeline_oldest_run_seconds",
    }
    assert found["database_up",] == found["engine_ready",] == 1
    troubles = {name for name in metrics.GAUGES if re.match("outbox|inbound|sync", name)}
    assert {value for (name, *_), value in found.items() if name in troubles} == {0}


async def test_a_backlog_grows_in_view_after_its_drain_has_gone(site, start):
    bff = await start(roles={"bff"})
    await shows(bff, "acme", connector_drain_up=1)
    await site.app.stop()
    await shows(bff, "acme", connector_drain_up=0)

    await bff.client.put(PRICE, "a", {"cents": 1})
    first = await shows(bff, PRICE, "acme", outbox_entries=1)
    await bff.client.put(PRICE, "b", {"cents": 2})
    lag = first["outbox_lag_seconds", PRICE, "acme"]
    await shows(bff, PRICE, "acme", outbox_entries=2, outbox_lag_seconds=lambda now: now > lag)


async def test_work_waits_in_view_for_a_drain_that_has_never_run(launch):
    site = await launch(roles={"bff"}, backfilled=False)
    await site.price("a", 1)
    assert await site.post({"id": "mug", "name": "Mug"}) == 202
    await shows(site.app, PRICE, "acme", outbox_entries=1)
    await shows(site.app, ITEM, "acme", mirror_age_seconds=lambda age: age > 0)
    await shows(site.app, "acme", inbound_requests=1, inbound_lag_seconds=lambda lag: lag > 0)
    await shows(site.app, "acme", connector_drain_up=0, connector_bound=None)


async def test_dead_and_parked_entries_are_counted_until_they_are_dealt_with(acme, site):
    acme.on_push = answering(Permanent("no such price"))
    await site.price("a", 1)
    await shows(site.app, PRICE, "acme", outbox_dead_entries=1, outbox_entries=0, sync_failing=1)
    (dead,) = await site.entries("dead")
    acme.on_push = answering(NotServed("no push is configured"))
    assert (await site.app.cli("outbox", "retry", dead["id"])).code == 0
    await shows(site.app, PRICE, "acme", outbox_dead_entries=0, outbox_parked_entries=1)


async def test_drift_and_records_set_aside_are_counted(acme, site):
    acme.items = {"new": {"name": "New", "at": at(1)}}
    await site.reconcile()
    await shows(site.app, ITEM, "acme", sync_drifted_rows=1, mirror_set_aside_records=0)
    await site.announce("upsert", "bad", name="Bad", stock="many", at=at(1))
    await shows(site.app, ITEM, "acme", mirror_set_aside_records=1)
    await shows(site.app, "acme", inbound_dead_requests=0)


async def test_a_webhook_that_is_given_up_on_is_dead(acme, site):
    acme.on_apply = raising(Permanent("unreadable"))
    await site.announce("upsert", "mug", name="Mug")
    await shows(site.app, "acme", inbound_dead_requests=1, inbound_requests=0)


async def test_a_mirror_ages_until_a_listing_completes(acme, launch, monkeypatch):
    monkeypatch.setattr(metrics, "connector_type", lambda _: acme)
    acme.map_by(reconcile_every=timedelta(days=1), poll_every=timedelta(hours=5))
    site = await launch()
    await site.db.pool.execute("UPDATE memql.sync_jobs SET started_at = now() - interval '1 hour'")
    acme.on_list = raising(Permanent("forbidden"))
    assert (await site.reconcile())["status"] == "failed"
    await shows(site.app, ITEM, "acme", mirror_age_seconds=lambda age: age >= 3600, sync_failing=1)
    del acme.on_list
    await site.reconcile()
    await shows(site.app, ITEM, "acme", mirror_age_seconds=lambda age: age < 3600, sync_failing=0)
    await shows(site.app, ITEM, "acme", mirror_interval_seconds=5 * 3600)


async def test_a_webhook_that_a_pause_holds_back_is_not_late(site):
    await site.pause(concept=ITEM)
    assert await site.post({"id": "mug", "name": "Mug", "at": at(1)}) == 202
    found = await shows(site.app, "acme", inbound_requests=1, inbound_lag_seconds=0)
    assert (found["sync_paused", ITEM, "acme"], found["sync_paused", PRICE, "acme"]) == (1, 0)


async def test_a_connector_without_its_secret_is_unbound(launch):
    site = await launch(secret={}, backfilled=False)
    await shows(site.app, "acme", connector_drain_up=1, connector_bound=0)


async def test_gauges_end_with_what_they_describe(site):
    await shows(site.app, ITEM, "acme", sync_paused=0)
    await site.app.apply("concept item { name string! }", connectors={})
    assert not [key for key in await scrape(site.app) if key[0] in metrics.GAUGES and "acme" in key]


async def test_a_schedule_is_overdue_until_its_role_has_a_replica(start):
    bff = await start(EVERY_SECOND, roles={"bff"})
    await bff.db.pool.execute("UPDATE memql.active_program SET activated_at = '2020-01-01'")
    await shows(bff, "t.tick", schedule_overdue_seconds=lambda late: late > 3600)
    agent = await start(roles={"agent"})
    await shows(bff, "t.tick", schedule_overdue_seconds=lambda late: late < 3600)
    await shows(agent, engine_ready=1, database_up=None)

    await agent.stop()
    await bff.db.pool.execute("UPDATE memql.ticks SET tick = tick - interval '2 hours'")
    await shows(bff, "t.tick", schedule_overdue_seconds=lambda late: 3600 < late < 86_400)


async def test_scrapes_answer_without_the_state_that_a_long_transaction_blocks(
    site, db, monkeypatch
):
    monkeypatch.setattr(metrics, "DEADLINE_SECONDS", 0.5)
    async with db.session() as session, session.transaction():
        await session.execute("LOCK memql.outbox")
        found = await shows(site.app, database_up=0, oldest_transaction_seconds=lambda s: s > 0.5)
        assert ("outbox_entries", PRICE, "acme") not in found
        crowd = await asyncio.gather(*(scrape(site.app) for _ in range(30)))
        assert {each["database_up",] for each in crowd} == {0}
    monkeypatch.undo()
    await shows(site.app, database_up=1)


async def test_without_a_database_a_pod_answers_scrapes_and_logs_json(spawn, tmp_path):
    url = f"postgresql://memql:hunter2@/memql?host={tmp_path}"
    pod = await spawn("serve", "--role", "bff", env={"MEMQL_DATABASE_URL": url}, ready=False)
    await eventually(lambda: "database_unavailable" in pod.log.read_text())
    await eventually(lambda: _listens(pod))
    for _ in range(3):
        await shows(pod, database_up=0, engine_ready=0, oldest_transaction_seconds=None)
    await pod.stop()

    lines = [json.loads(line) for line in pod.log.read_text().splitlines()]
    (complaint,) = (line for line in lines if line["logger"] == "memql.api.metrics")
    assert complaint.keys() == {"time", "level", "logger", "message"}
    assert complaint["level"] == "warning"
    assert "hunter2" not in pod.log.read_text()


async def _listens(pod):
    try:
        return await scrape(pod)
    except OSError:
        return None


@pytest.mark.parametrize("formatter", [JsonFormatter(), TextFormatter()])
def test_a_password_in_a_url_is_not_logged(formatter):
    error = ValueError("cannot parse postgresql://app:p@ss:word@db:5432/app")
    record = logging.makeLogRecord({"msg": "%s", "args": error, "exc_info": (None, error, None)})
    line = formatter.format(record)
    assert line.count("postgresql://app:<redacted>@db:5432/app") == 2
    assert "word" not in line


def test_any_message_makes_one_line_of_json():
    message = 'two\nlines, a "quote", \u2028 and half a pair: \ud83d'
    (line,) = JsonFormatter().format(logging.makeLogRecord({"msg": message})).splitlines()
    assert json.loads(line.encode())["message"] == message
