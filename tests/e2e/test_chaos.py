"""A short `make chaos`, and proof that its checker can fail."""

import asyncio
import copy
import os

import pytest

from tests.chaos import checker
from tests.chaos.faults import Fault
from tests.chaos.program import MARK, ORDER, PRICE, PRODUCT
from tests.chaos.run import carry_out
from tests.chaos.site import PATIENCE_SECONDS
from tests.harness import eventually

pytestmark = pytest.mark.timeout(600)

SEED = 1
FLIP = Fault("program", "flip")
PAST_A_LEASE = 7
ROUNDS = [
    [FLIP, Fault("api-1", "kill", after=1), Fault("remote", "fail", lasts=2)],
    [
        Fault("worker-1", "freeze", lasts=PAST_A_LEASE),
        Fault("api-2", "partition", lasts=PAST_A_LEASE),
        Fault("remote", "throttle", lasts=2),
    ],
    [Fault("database", "crash"), Fault("program", "swap"), Fault("remote", "hang", lasts=2)],
    [FLIP, Fault("worker-2", "kill"), Fault("api-1", "lose messages", lasts=1)],
]
NO_FENCE = """
CREATE OR REPLACE FUNCTION memql.fence(program text, lease text, lease_epoch bigint)
RETURNS void LANGUAGE sql AS ''
"""
NO_VERSION_GUARD = """
from memql.sync import guard
guard.compare = lambda news, held: 1
"""


@pytest.fixture(scope="module")
def evidence(tmp_path_factory):
    async def script(run):
        for faults in ROUNDS:
            await run.suffer(faults)
        jobs = run.load.jobs
        await eventually(lambda: "complete" in [job["status"] for job in jobs], PATIENCE_SECONDS)

    return asyncio.run(carry_out(tmp_path_factory.mktemp("chaos"), SEED, script))


def test_the_guarantees_hold_through_a_short_run(evidence):
    assert checker.violations(evidence) == {}
    assert checker.scarce_work(evidence, sum(map(len, ROUNDS))) == []
    assert checker.harm_done(evidence)["writes that failed"]


async def test_without_the_fence_a_client_is_caught_writing_a_mirror(tmp_path):
    async def script(run):
        await run.site.db.pool.execute(NO_FENCE)
        while not any(era.met_a_late_write for era in run.site.eras):
            await run.suffer([FLIP])

    found = checker.violations(await carry_out(tmp_path, SEED, script))
    assert any(case.startswith("owner wrote") for case in found["only_the_origin_wrote"])


async def test_without_the_version_guard_a_mirror_is_caught_going_backwards(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(NO_VERSION_GUARD)
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))

    async def script(run):
        await eventually(lambda: run.load.acknowledged["late webhook"] >= 8, PATIENCE_SECONDS)

    found = checker.violations(await carry_out(tmp_path, SEED, script, {"PYTHONPATH": path}))
    assert "mirrors_never_went_backwards" in found


def lose_a_write(evidence):
    write = next(w for w in evidence.writes if (w.concept, w.outcome) == (ORDER, "acknowledged"))
    del evidence.history[ORDER][write.row]


def lose_a_webhook(evidence):
    evidence.requests[evidence.webhooks[0].request] = "missing"


def leave_the_webhooks_unapplied(evidence):
    evidence.unreconciled.clear()


def lose_a_push(evidence):
    key = next(push["idempotencyKey"] for push in evidence.pushes if push["concept"] == PRICE)
    evidence.pushes = [push for push in evidence.pushes if push["idempotencyKey"] != key]


def reverse_the_pushes(evidence):
    evidence.pushes.reverse()


def push_what_was_not_committed(evidence):
    evidence.pushes.append(evidence.pushes[0] | {"payload": {"token": "rolled back"}})


def skip_a_change(evidence):
    row, version = evidence.followed[-1]
    evidence.followed[-1] = row, version + 1


def change_the_origin_unseen(evidence):
    evidence.revisions[PRODUCT]["r0"].append(None)


def repeat_a_workflow_write(evidence):
    versions = next(iter(evidence.history[MARK].values()))
    versions.append(versions[0])


def lose_a_workflow_write(evidence):
    del evidence.history[MARK][f"{next(iter(evidence.history[ORDER]))} shipped"]


def repeat_a_charge(evidence):
    evidence.charges.append(evidence.charges[0])


def repeat_a_tick(evidence):
    evidence.runs += [run for run in evidence.runs if run["trigger"] == "schedule"]


@pytest.mark.parametrize(
    ("spoil", "check"),
    [
        (lose_a_write, checker.acknowledged_writes_are_there),
        (lose_a_webhook, checker.acknowledged_webhooks_are_there),
        (leave_the_webhooks_unapplied, checker.acknowledged_webhooks_are_there),
        (lose_a_push, checker.changes_arrived_in_order),
        (reverse_the_pushes, checker.changes_arrived_in_order),
        (push_what_was_not_committed, checker.only_committed_changes_arrived),
        (skip_a_change, checker.the_feed_skipped_nothing),
        (change_the_origin_unseen, checker.mirrors_equal_their_origin),
        (repeat_a_workflow_write, checker.workflow_writes_happened_once),
        (lose_a_workflow_write, checker.workflow_writes_happened_once),
        (repeat_a_charge, checker.no_effect_was_repeated),
        (repeat_a_tick, checker.no_tick_fired_twice),
    ],
)
def test_each_check_notices_its_own_kind_of_harm(evidence, spoil, check):
    spoiled = copy.deepcopy(evidence)
    spoil(spoiled)
    assert check.__name__ in checker.violations(spoiled)
