"""The contract itself, with an effect of the test's own. Each ledger stands for a replica."""

import asyncio
import time
from dataclasses import dataclass, field
from datetime import timedelta
from types import SimpleNamespace

import pytest

from memql.effects import evidence
from memql.effects.contract import Attempt, Effect, Finding, OutcomeUnknown, Receipt
from memql.effects.history import History
from memql.effects.ledger import Ledger
from memql.errors import Conflict, Forbidden
from memql.language.actors import Actor
from memql.store.hints import Hints
from tests.harness import eventually
from tests.unit.effects.support import raises

ADA = Actor("ada", "writer")
LOST = OutcomeUnknown("the reply was lost")


@dataclass(kw_only=True)
class Scripted(Effect):
    """Each attempt takes the next of `answers`: a result, an exception, or a future of one."""

    answers: list
    finding: object = Finding.UNKNOWN
    objection: Exception | None = None
    calls: list = field(default_factory=list)

    async def observe(self):
        self.calls.append("observe")
        if self.objection:
            raise self.objection

    async def act(self, permit):
        self.calls.append("act")
        self.permit, answer = permit, self.answers.pop(0)
        if isinstance(answer, Exception):
            raise answer
        return await answer if isinstance(answer, asyncio.Future) else answer

    async def read_back(self, attempt):
        self.calls.append("read back")
        return self.finding


def scripted(*answers, seconds=30, amount=1, **more):
    return Scripted(
        capability="integration.t.pay",
        side_effect="write",
        arguments={"amount": amount},
        target="the payment",
        seconds=seconds,
        answers=list(answers),
        **more,
    )


@pytest.fixture
def pay(db):
    return lambda effect, operation="run/1": Ledger(db, Hints(db)).carry_out(operation, effect, ADA)


async def status(db):
    return await db.pool.fetchval("SELECT memql.effect_status(e) FROM memql.effects e")


async def begun(pay, effect):
    task = asyncio.create_task(pay(effect))
    await eventually(lambda: "act" in effect.calls)
    return task


async def test_a_receipt_answers_every_later_call_without_acting(pay):
    assert await pay(scripted({"paid": 1})) == {"paid": 1}
    again = scripted("twice")
    assert await pay(again) == {"paid": 1}
    assert again.calls == []
    assert await pay(again, "run/2") == "twice"


async def test_the_intent_is_committed_first_and_no_transaction_spans_the_call(pay, db):
    answer = asyncio.Future()
    task = await begun(pay, scripted(answer))
    assert await status(db) == "acting"
    open_ones = (
        "SELECT count(*) FROM pg_stat_activity "
        "WHERE datname = current_database() AND state = 'idle in transaction'"
    )
    assert await db.pool.fetchval(open_ones) == 0
    answer.set_result("paid")
    assert await task == "paid"


async def test_a_known_failure_may_be_tried_again_with_fresh_evidence(pay):
    effect = scripted(Conflict("declined", "no funds"), "paid")
    with raises("declined"):
        await pay(effect)
    assert await pay(effect) == "paid"
    assert effect.calls == ["observe", "act", "observe", "act"]


@pytest.mark.parametrize("first", ["paid", Conflict("declined", "no funds"), LOST])
async def test_other_arguments_under_the_same_identity_are_refused(pay, first):
    await asyncio.gather(pay(scripted(first)), return_exceptions=True)
    other = scripted("paid", amount=2)
    with raises("effect_arguments_changed"):
        await pay(other)
    assert other.calls == []


async def test_an_unknown_outcome_is_only_ever_read_back(pay):
    effect = scripted(LOST, "twice")
    for _ in range(3):
        with raises("effect_uncertain", "the reply was lost"):
            await pay(effect)
    effect.finding = Receipt("found")
    assert await pay(effect) == "found"
    assert effect.calls.count("act") == 1


async def test_replicas_that_race_for_one_operation_act_once(pay):
    rivals = [scripted(number) for number in range(8)]
    assert len(set(await asyncio.gather(*map(pay, rivals)))) == 1
    assert sum(rival.calls.count("act") for rival in rivals) == 1


@pytest.mark.parametrize("finding", [Finding.ABSENT, Finding.REPEATABLE, Finding.UNKNOWN])
async def test_nobody_acts_while_an_attempt_could_still_land(pay, finding):
    answer, second = asyncio.Future(), scripted("twice", finding=finding)
    first = await begun(pay, scripted(answer))
    waiting = asyncio.create_task(pay(second))
    await eventually(lambda: second.calls)
    answer.set_result("once")
    assert await asyncio.gather(first, waiting) == ["once", "once"]
    assert "act" not in second.calls


async def test_a_dead_replicas_attempt_is_repeated_once_it_is_over_and_proved_absent(pay, db):
    dead = scripted(asyncio.Future())
    (await begun(pay, dead)).cancel()
    await db.pool.execute("UPDATE memql.effects SET deadline = now()")
    assert await status(db) == "uncertain"
    assert await pay(scripted("paid", finding=Finding.ABSENT)) == "paid"
    await Ledger(db, Hints(db)).settle(dead.permit.attempt, "failed", cause="a stale word")
    assert await status(db) == "succeeded"


async def test_a_stale_attempt_cannot_settle_a_later_one(pay, db):
    effect = scripted(Conflict("declined", "no funds"), LOST)
    await asyncio.gather(pay(effect), return_exceptions=True)
    await asyncio.gather(pay(effect), return_exceptions=True)
    await Ledger(db, Hints(db)).settle(Attempt(effect.permit.attempt.effect_id, 1), "failed")
    assert await status(db) == "uncertain"


async def test_a_repeat_that_fails_does_not_disprove_the_first_attempt(pay, db):
    with raises("effect_uncertain"):
        await pay(scripted(LOST, Conflict("busy", "try later"), finding=Finding.REPEATABLE))
    assert await status(db) == "uncertain"


async def test_a_hung_effect_meets_its_ceiling(pay):
    with raises("effect_uncertain", "within 1 s"):
        await pay(scripted(asyncio.Future(), seconds=1))


async def test_a_result_that_cannot_be_stored_is_not_taken_for_a_failure(pay):
    with raises("effect_uncertain", "cannot be kept"):
        await pay(scripted(float("nan")))


async def test_a_receipt_outlasts_a_database_outage(pay, db, monkeypatch):
    settle, outages = Ledger.settle, [ConnectionResetError()]

    async def flaky(*args):
        if outages:
            raise outages.pop()
        await settle(*args)

    monkeypatch.setattr(Ledger, "settle", flaky)
    monkeypatch.setattr("memql.effects.ledger.POLL_SECONDS", 0)
    assert await pay(scripted("paid")) == "paid"


async def test_an_objection_comes_before_any_intent(pay, db):
    with raises("revoked"):
        await pay(scripted("paid", objection=Forbidden("revoked", "the key is gone")))
    assert await status(db) is None


async def test_evidence_that_took_too_long_to_gather_allows_no_write(pay, monkeypatch):
    effect, started = scripted("paid"), time.monotonic()
    clock = SimpleNamespace(monotonic=lambda: started + 61 * len(effect.calls))
    monkeypatch.setattr(evidence, "time", clock)
    with raises("evidence_expired"):
        await pay(effect)
    assert effect.calls == ["observe"]


def test_evidence_serves_one_operation_and_cannot_be_dated_ahead():
    with raises("evidence_mismatch"):
        evidence.Evidence("one", time.monotonic(), None).require("another")
    with raises("evidence_expired"):
        evidence.Evidence("one", time.monotonic() + 600, None).require("one")


async def test_pruning_goes_in_batches_and_spares_the_recent_and_the_uncertain(
    pay, db, monkeypatch
):
    monkeypatch.setattr("memql.store.pruning.BATCH", 2)
    for number in range(5):
        await pay(scripted("paid"), f"old/{number}")
    await asyncio.gather(pay(scripted(LOST), "uncertain"), return_exceptions=True)
    await db.pool.execute(
        "UPDATE memql.effects SET started_at = started_at - interval '2 days', "
        "settled_at = settled_at - interval '2 days'"
    )
    await pay(scripted("paid"), "recent")
    await History(SimpleNamespace(db=db)).prune(timedelta(days=1))
    left = await db.pool.fetch("SELECT operation FROM memql.effects ORDER BY 1")
    assert [row[0] for row in left] == ["recent", "uncertain"]
