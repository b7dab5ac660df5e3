"""What the drain does with each answer that a target can give."""

import asyncio
import hashlib
import itertools

import pytest
from prometheus_client import REGISTRY

from memql.errors import Conflict, Invalid, NotFound
from memql.language.actors import system_actor
from memql.language.instants import parse_instant
from memql.language.values import decode_json
from memql.store import floors
from memql.store.mutations import raw_write
from memql.sync import queue
from memql.sync.contract import ConnectorError, NotServed, Outage, Permanent, Pushed
from memql.sync.settings import SyncSettings
from tests.harness import eventually
from tests.unit.sync.support import (
    ORIGIN,
    PRICE,
    SECRET,
    SPEC,
    Gate,
    answering,
    raising,
)

BROKEN = ConnectorError("it answered 500")


def row(row_id, version=None):
    return lambda entry: entry.row_id == row_id and version in (None, entry.version)


async def test_an_entry_carries_its_own_version_under_a_derived_key_and_id(launch, acme):
    site = await launch(ORIGIN)
    await site.pause()
    await site.price("kettle", 100)
    await site.price("kettle", 200, active=False)
    await site.pause(False)

    delivered = await site.entries("delivered", 2)

    sent = [(e.key, e.action, decode_json(e.payload_json)["cents"]) for e in acme.pushed]
    assert sent == [
        ("v1:t:price|kettle|1|acme", "upsert", 100),
        ("v1:t:price|kettle|2|acme", "retire", 200),
    ]
    for entry in delivered:
        assert entry["id"] == hashlib.sha256(entry["idempotencyKey"].encode()).hexdigest()[:32]
        shown = await site.client.get("v1:platform:outboxEntry", entry["id"])
        assert (shown.payload["status"], shown.payload["attempts"]) == ("delivered", 1)


async def test_a_write_appends_one_entry_per_target_and_a_refused_one_none(start, acme):
    source = '@mirroredTo("acme", "other")\nconcept price { cents int! }'
    app = await start(source, connectors={"acme": SPEC, "other": SPEC}, roles=["bff"])

    await app.client.put(PRICE, "a", {"cents": 1})
    with pytest.raises(Invalid):
        await app.client.put(PRICE, "b", {"cents": "one"})

    pending = [entry["payload"] for entry in await app.client.query("platform.outboxPending")]
    assert sorted((e["rowRef"], e["target"]) for e in pending) == [("a", "acme"), ("a", "other")]


async def test_a_backlog_leaves_oldest_first(launch, acme):
    site = await launch(ORIGIN, BATCH_SIZE=4)
    await site.pause()
    ids = [f"row {n}" for n in (7, 3, 9, 1, 8, 2, 6, 4, 5)]
    for row_id in ids:
        await site.price(row_id, 1)
    await site.pause(False)

    await site.entries("delivered", len(ids))
    assert [entry.row_id for entry in acme.pushed] == ids


async def test_a_failing_entry_holds_its_own_row_and_no_other(launch, acme):
    site = await launch(ORIGIN, OUTBOX_MAX_ATTEMPTS=1000, BACKOFF_MAX_SECONDS=0.02, BATCH_SIZE=2)
    acme.on_push = answering(BROKEN, row("stuck", 1))
    for cents in range(6):
        await site.price("stuck", cents)
    await site.price("free", 1)

    await eventually(lambda: acme.versions("free") and len(acme.tried) > 4)
    assert {entry.version for entry in acme.tried if entry.row_id == "stuck"} == {1}

    acme.on_push = answering(None)
    await site.entries(count=0)
    assert acme.versions("stuck") == [1, 2, 3, 4, 5, 6]


async def test_a_hanging_call_holds_up_no_other_row_and_no_transaction(launch, acme):
    site = await launch(ORIGIN)
    acme.on_push = gate = Gate(row("slow"))
    await site.price("slow", 1)
    await site.price("slow", 2)
    await site.price("quick", 1)

    await site.entries("delivered", 1)
    (flying,) = await site.entries("delivering")
    assert (flying["rowRef"], flying["version"], flying["attempts"]) == ("slow", 1, 1)
    no_open_transaction = (
        "SELECT NOT EXISTS (SELECT FROM pg_stat_activity "
        "WHERE datname = current_database() AND state = 'idle in transaction')"
    )
    await eventually(lambda: site.db.pool.fetchval(no_open_transaction), timeout=2)

    gate.opened.set()
    await site.entries("delivered", 3)


async def test_many_writers_and_flaky_batches_keep_each_rows_order(launch, acme):
    acme.batch, calls = 7, itertools.count()
    acme.on_push = answering(BROKEN, lambda _: next(calls) % 11 == 0)
    site = await launch(ORIGIN, BATCH_SIZE=16, OUTBOX_MAX_ATTEMPTS=100)

    await asyncio.gather(*(site.price(f"row {n % 12}", n) for n in range(240)))

    await site.entries(count=0)
    assert all(acme.versions(f"row {n}") == list(range(1, 21)) for n in range(12))


async def test_an_entry_that_commits_after_a_later_one_is_not_skipped(launch, acme):
    site = await launch(ORIGIN)
    async with site.app.store.writer.transaction(None) as slow:
        await slow.write([raw_write(PRICE, "first", {"cents": 1}, system_actor("test"))])
        await site.price("second", 2)
        await eventually(lambda: acme.pushed)

    await site.entries("delivered", 2)
    assert [entry.row_id for entry in acme.pushed] == ["second", "first"]


async def test_an_entry_dies_at_the_ceiling_having_kept_its_key(launch, acme):
    site = await launch(ORIGIN, OUTBOX_MAX_ATTEMPTS=3)
    counter = "memql_outbox_closed_total", {"connector": "acme", "status": "dead"}
    died_before = REGISTRY.get_sample_value(*counter) or 0
    acme.on_push = answering(BROKEN)
    await site.price("a", 1)

    (dead,) = await site.entries("dead", 1)

    assert (dead["attempts"], dead["lastError"]) == (3, "it answered 500")
    assert [(e.key, e.uncertain) for e in acme.tried] == [
        (dead["idempotencyKey"], uncertain) for uncertain in (False, True, True)
    ]
    assert len(await site.client.query("platform.outboxDeadLetters", target="acme")) == 1
    await site.health(PRICE, dead_letter_count=1, outbox_depth=0, last_error="it answered 500")
    assert REGISTRY.get_sample_value(*counter) == died_before + 1


async def test_a_failure_schedules_the_next_attempt(launch, acme):
    site = await launch(ORIGIN, BACKOFF_BASE_SECONDS=600)
    acme.on_push = answering(BROKEN)
    await site.price("a", 1)

    (failed,) = await site.entries("failed", 1)

    wait = parse_instant(failed["nextAttemptAt"]) - parse_instant(failed["createdAt"])
    assert failed["attempts"] == 1
    assert 500 < wait.total_seconds() < 700


def test_backoff_doubles_with_jitter_up_to_its_ceiling():
    settings = SyncSettings(backoff_base_seconds=1, backoff_max_seconds=10)
    for failures, most in [(1, 1), (2, 2), (3, 4), (4, 8), (5, 10), (5000, 10)]:
        waits = {settings.backoff(failures) for _ in range(20)}
        assert len(waits) > 1
        assert all(0.8 * most < wait <= most for wait in waits)


async def test_a_call_is_cut_off_before_its_claim_expires(launch, acme):
    site = await launch(ORIGIN, CLAIM_TTL_SECONDS=1, OUTBOX_MAX_ATTEMPTS=1)
    acme.on_push = Gate()
    await site.price("a", 1)

    (dead,) = await site.entries("dead", 1)
    assert dead["lastError"] == "no answer within 0.5 s"


async def test_after_a_death_later_versions_go_out_and_a_retry_is_superseded(launch, acme):
    site = await launch(ORIGIN)
    acme.on_push = answering(Permanent("refused"), row("a", 1))
    await site.price("a", 1)
    await site.price("a", 2)
    (dead,) = await site.entries("dead", 1)
    await site.entries("delivered", 1)
    acme.on_push = answering(None)

    assert await site.call("RetryOutboxEntry", entryId=dead["id"]) == {
        "retried": 0,
        "superseded": 1,
    }

    assert [entry["status"] for entry in await site.entries()] == ["superseded"]
    assert [(entry.version, entry.uncertain) for entry in acme.pushed] == [(2, True)]


async def test_retry_resets_the_attempts_and_discard_keeps_the_reason(launch, acme):
    site = await launch(ORIGIN, OUTBOX_MAX_ATTEMPTS=2)
    acme.on_push = answering(BROKEN)
    for row_id in "abc":
        await site.price(row_id, 1)
    unwanted, *_ = await site.entries("dead", 3)
    acme.on_push = answering(None)

    discarded = await site.call("DiscardOutboxEntry", entryId=unwanted["id"], reason="withdrawn")
    retried = await site.call("RetryOutboxEntry", all=True, connector="acme")

    assert (discarded, retried) == ({"discarded": 1}, {"retried": 2, "superseded": 0})
    assert [entry["attempts"] for entry in await site.entries("delivered", 2)] == [1, 1]
    (kept,) = await site.entries()
    assert (kept["id"], kept["status"], kept["lastError"]) == (
        unwanted["id"],
        "discarded",
        "withdrawn",
    )
    (audit,) = await site.client.query("platform.auditEvents", action="outbox_discarded")
    assert audit["payload"]["detail"]["reason"] == "withdrawn"
    await site.health(PRICE, dead_letter_count=0, last_error=None)


async def test_only_a_dead_entry_is_retried_or_discarded(launch):
    site = await launch(ORIGIN)
    await site.price("a", 1)
    (delivered,) = await site.entries("delivered", 1)

    for verb in ("RetryOutboxEntry", "DiscardOutboxEntry"):
        with pytest.raises(Conflict, match="is delivered"):
            await site.call(verb, entryId=delivered["id"])
        with pytest.raises(NotFound):
            await site.call(verb, entryId="nonsense")
        with pytest.raises(Invalid):
            await site.call(verb)


@pytest.mark.parametrize("failure", [ConnectorError, Permanent])
async def test_an_old_failure_does_not_hide_a_new_one(launch, acme, failure):
    site = await launch(ORIGIN, OUTBOX_MAX_ATTEMPTS=1000)
    errors = {"old": "no such ticket", "new": "bad token"}

    async def fail(entry):
        return failure(errors[entry.row_id])

    acme.on_push = fail
    for row_id, error in errors.items():
        await site.price(row_id, 1)
        await site.health(PRICE, last_error=error)


async def test_an_outage_spends_no_attempt_and_is_probed_by_one_entry(launch, acme):
    site = await launch(ORIGIN, OUTBOX_MAX_ATTEMPTS=1, BACKOFF_MAX_SECONDS=0.01)
    acme.on_push = answering(Outage("it answered 503"))
    await site.price("first", 1)
    await site.health(PRICE, last_error="it answered 503")
    for n in range(10):
        await site.price(f"row {n}", 1)

    tried = len(acme.tried)
    await eventually(lambda: len(acme.tried) > tried + 3)
    assert {entry.row_id for entry in acme.tried} == {"first"}

    acme.on_push = answering(None)
    assert {entry["attempts"] for entry in await site.entries("delivered", 11)} == {1}
    await site.health(PRICE, last_error=None, outbox_depth=0, lag_seconds=0)


async def test_retry_after_holds_the_whole_connector(launch, acme):
    site = await launch(ORIGIN)
    acme.on_push = answering(Outage("it answered 429", retry_after=600))
    await site.price("a", 1)
    await site.health(PRICE, last_error="it answered 429")
    await site.price("b", 1)

    await site.health(PRICE, outbox_depth=2, lag_seconds=lambda lag: lag > 0.3)

    assert len(acme.tried) == 1
    assert [(e["status"], e["attempts"]) for e in await site.entries()] == [("pending", 0)] * 2


async def test_what_cannot_be_pushed_yet_is_parked_until_the_connector_changes(launch, acme):
    site = await launch(ORIGIN, OUTBOX_MAX_ATTEMPTS=1)
    acme.on_push = raising(NotServed("this connector cannot push"))
    await site.price("a", 1)

    (parked,) = await site.entries("failed", 1)
    assert (parked["attempts"], parked["lastError"]) == (0, "this connector cannot push")

    acme.on_push = answering(None)
    await site.app.apply(ORIGIN, {"acme": SPEC | {"settings": {"push": True}}})
    await site.entries("delivered", 1)
    assert not acme.pushed[0].uncertain


async def test_a_remote_id_is_handed_back_with_the_rows_next_version(launch, acme):
    site = await launch(ORIGIN)
    acme.on_push = answering(Pushed("remote-7"))
    await site.price("a", 1)
    await site.price("a", 2)

    await site.entries("delivered", 2)
    assert [(e.remote_id, e.uncertain) for e in acme.pushed] == [(None, False), ("remote-7", False)]


async def test_a_target_sees_a_row_as_a_client_would(launch, acme):
    source = """
        concept list { name string }
        @mirroredTo("acme")
        concept price {
          listId string
          cost   int @internal
          @relationship(type="parent", field="listId", target=list, direction="outgoing")
        }
        mutation price add {
          insert { id: "a", listId: "retail", cost: 5 }
        }
    """
    site = await launch(source)
    await site.client.mutation("t.add")

    await site.entries("delivered", 1)
    assert acme.copies == {"a": {"listId": "retail"}}


async def test_a_connectors_bug_fails_the_entry_and_leaks_no_secret(launch, acme):
    site = await launch(ORIGIN, OUTBOX_MAX_ATTEMPTS=1)
    acme.on_push = raising(KeyError(f"\0 {SECRET['token']}"))
    await site.price("a", 1)

    (dead,) = await site.entries("dead", 1)
    assert "KeyError" in dead["lastError"]
    assert SECRET["token"] not in dead["lastError"]


async def test_a_new_target_is_sent_each_existing_row_once(launch, acme):
    site = await launch("concept price { cents int!  active bool }")
    await site.price("a", 1)
    await site.price("a", 2)
    await site.price("b", 1)

    await site.app.apply(ORIGIN)
    await site.price("c", 1)

    await site.entries("delivered", 3)
    assert sorted((e.row_id, e.version) for e in acme.tried) == [("a", 2), ("b", 1), ("c", 1)]
    assert all(entry.uncertain for entry in acme.tried if entry.row_id != "c")


async def test_entries_for_a_dropped_target_wait_for_a_decision(launch, acme):
    site = await launch(ORIGIN)
    await site.pause()
    await site.price("a", 1)
    await eventually(lambda: site.db.pool.fetchval("SELECT due_at IS NULL FROM memql.outbox"))

    await site.app.apply("concept price { cents int! }")

    (dead,) = await site.entries("dead", 1)
    assert "no longer mirrored" in dead["lastError"]
    assert not acme.tried


async def test_pruning_spares_dead_and_discarded_entries(launch, acme):
    site = await launch(ORIGIN, OUTBOX_KEEP_HOURS=0.00002)
    acme.on_push = answering(Permanent("refused"), lambda entry: entry.row_id != "fine")
    await site.price("dead", 1)
    await site.price("discarded", 1)
    unwanted, _ = await site.entries("dead", 2)
    await site.call("DiscardOutboxEntry", entryId=unwanted["id"])
    await site.price("fine", 1)
    await site.health(PRICE, outbox_depth=0)

    await site.entries("delivered", 0)
    assert [entry["status"] for entry in await site.entries()] == ["dead", "discarded"]


async def test_an_old_entry_is_retried_while_whole_scans_are_rationed(launch, acme, monkeypatch):
    for name, value in {"QUICK_SECONDS": 0, "RATION": 1e6, "LONGEST_PAUSE": 0.3}.items():
        monkeypatch.setattr(floors, name, value)
    monkeypatch.setattr(queue, "Floor", lambda lag: floors.Floor(0))
    site = await launch(ORIGIN, POLL_SECONDS=600)
    acme.on_push = answering(Permanent("refused"), lambda entry: entry.row_id == "old")
    await site.price("old", 1)
    await site.entries("dead", 1)
    for cents in range(1, 4):
        await site.price("new", cents)
        await site.entries("delivered", cents)
    acme.on_push = answering(None)

    await site.call("RetryOutboxEntry", all=True)

    await eventually(lambda: acme.versions("old"))
