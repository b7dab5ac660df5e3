"""An approval binds one digest, and only a named person decides it."""

import asyncio
import hashlib
import json
from dataclasses import replace

import asyncpg
import pytest
from aiohttp import web

from memql.approvals.service import AWAIT
from memql.approvals.subjects import Pending, Subject, Terms
from memql.errors import Conflict, Forbidden, NotFound
from memql.store.keys import OWNER
from memql.workflows.scoped import Recipe
from tests.harness import eventually
from tests.manual import blocks
from tests.servers.loopback import serve

BUNDLE = """
use platform.builtins.{ approve, awaitApproval }

@rowAuthz(owner="keeper", clusterOwner)
concept note { keeper string  body string }

concept heard { status string }
mutation heard hear { args { status string! } insert { id: "last", status: args.status } }

@trigger(event="approval.payout.decided")
automation listen { args { status string! } mutation hear(status: args.status) }

@template
automation rubberStamp { args { id string! } builtin approve(approvalId: args.id) }

logic rubberStampByLogic {
  args { id string! }
  return builtin approve(approvalId: args.id)
}

@template
automation impatient {
  builtin awaitApproval(role: "admin") retry(2) on error continue
  return "went on"
}
"""
PAYOUT = Subject("payout", "p1", {"to": "Zoë", "cents": 1200}, "Pay Zoë", "ana")


@pytest.fixture
async def app(start):
    return await start(BUNDLE)


async def ask(app, subject=PAYOUT, **terms):
    return (await app.engine.approvals.ask(subject, Terms(**{"role": "admin", **terms}))).id


def decide(client, approval, verb="approve", **args):
    return client.builtin(f"platform.{verb}", approvalId=approval, **args)


async def test_an_approval_allows_its_own_content_until_it_is_closed(app):
    approvals = app.engine.approvals
    with pytest.raises(Forbidden, match="approval_required"):
        await approvals.require(PAYOUT)
    approval = await ask(app)
    with pytest.raises(Pending):
        await approvals.require(PAYOUT)
    await decide(app.client, approval)
    assert [one.decided_by for one in await approvals.require(PAYOUT)] == ["owner"]
    for other in (replace(PAYOUT, content={"to": "Zoë", "cents": 1201}), replace(PAYOUT, id="p2")):
        with pytest.raises(Forbidden, match="approval_required"):
            await approvals.require(other)
    await approvals.close("payout", "p1")
    with pytest.raises(Forbidden, match="approval_closed"):
        await approvals.require(PAYOUT)


async def test_one_rejection_stands_whoever_else_agrees(app):
    first, second = await ask(app, name="finance"), await ask(app, name="legal")
    await decide(app.client, first)
    await decide(app.client, second, "reject", note="no invoice")
    await decide(app.client, second, "reject")
    with pytest.raises(Conflict, match="approval_decided"):
        await decide(app.client, second)
    assert await ask(app, name="legal", role="reader") == second
    with pytest.raises(Forbidden, match="owner rejected it: no invoice"):
        await app.engine.approvals.require(PAYOUT)
    trail = await app.client.query("platform.auditEvents", action="approval_rejected")
    assert [event["payload"]["detail"]["digest"] for event in trail] == [PAYOUT.digest]


async def test_only_those_named_see_it_and_decide(app):
    approval = await ask(app, users=("ana", "bo", "cy"))
    for user, role, refusal in [
        ("ana", "admin", "someone else must"),
        ("bo", "writer", "approval_unknown"),
        ("di", "admin", "approval_unknown"),
        ("di", "owner", "only ana or bo or cy may"),
    ]:
        with pytest.raises((Forbidden, NotFound), match=refusal):
            await decide(await app.client_for(user, role), approval)
    assert await (await app.client_for("di", "admin")).builtin("platform.listApprovals") == []
    decided = await decide(await app.client_for("cy", "developer"), approval)
    assert (decided["status"], decided["decidedBy"]) == ("approved", "cy")


async def test_nothing_that_runs_decides_even_as_the_person(app):
    approval = await ask(app)
    for kind, name in [("automation", "t.rubberStamp"), ("logic", "t.rubberStampByLogic")]:
        with pytest.raises(Forbidden, match="person_required"):
            await app.client.call(kind, name, {"id": approval})
    careless = {"approvalsApprove": app.engine.approvals.builtins["approvalsApprove"]}
    recipe = Recipe(app.store.program, "t.rubberStamp", careless)
    with pytest.raises(Forbidden, match="person_required"):
        await recipe.run({"id": approval}, OWNER, app.store.ambient, careless)


async def test_a_recipe_cannot_get_past_a_pending_approval(app):
    operations = {AWAIT: app.engine.approvals.operation(lambda: PAYOUT)}
    recipe = Recipe(app.store.program, "t.impatient", operations)
    with pytest.raises(Pending) as pending:
        await recipe.run({}, OWNER, app.store.ambient, operations)
    await decide(app.client, pending.value.details["approval"])
    assert await recipe.run({}, OWNER, app.store.ambient, operations) == "went on"


async def test_a_decision_wakes_a_waiter_and_a_subscriber_after_a_restart(app, start):
    approval = await ask(app)
    await app.stop()
    waiter, decider = await start(), await start()
    waiting = asyncio.create_task(waiter.engine.approvals.wait(approval))
    await decide(decider.client, approval)
    assert (await waiting).status == "approved"
    heard = """SELECT payload ->> 'status' FROM memql."v1:t:heard\""""
    assert await eventually(lambda: waiter.db.pool.fetchval(heard)) == "approved"


async def test_the_manuals_automation_tells_the_reviewers(start, stacks, monkeypatch):
    posted = []

    async def chat(request):
        posted.append(await request.json())
        return web.Response()

    destinations = {"chat": {"url": await serve(stacks(), chat)}}
    monkeypatch.setenv("MEMQL_EFFECT_DESTINATIONS", json.dumps(destinations))
    approval = await ask(await start(*blocks("workflows/approvals.md", "memql")))
    told = await eventually(lambda: posted)
    assert told == [{"text": f"Please review: memql approval show {approval}"}]


async def test_a_private_approval_is_hidden_from_owners(app):
    subject = replace(PAYOUT, is_private=True)
    approval = await ask(app, subject, role="reader", users=("ana",), allow_requester=True)
    assert await app.client.builtin("platform.listApprovals") == []
    decided = await decide(await app.client_for("ana", "reader"), approval, note="Her bonus")
    assert (decided["summary"], decided["note"]) == ("Pay Zoë", "Her bonus")
    row = await app.client.get("v1:platform:approval", approval)
    assert not row.payload.keys() & {"summary", "note"}


async def test_a_quoted_row_is_shown_to_its_readers_alone_and_erased_with_it(app):
    await (await app.client_for("ana")).put("v1:t:note", "n1", {"body": "my diagnosis"})
    subject = replace(PAYOUT, content={"after": "my diagnosis"}, row=("v1:t:note", "n1"))
    approval, admin = await ask(app, subject), await app.client_for("bo", "admin")
    assert await admin.builtin("platform.listApprovals") == []
    with pytest.raises(NotFound):
        await decide(admin, approval)
    assert (await decide(app.client, approval, "showApproval"))["content"] == subject.content
    await app.client.builtin("platform.erase", conceptId="v1:t:note", rowId="n1")
    kept = await app.db.pool.fetchrow("SELECT status, content, digest FROM memql.approvals")
    assert tuple(kept) == ("withdrawn", None, subject.digest)


@pytest.mark.parametrize(
    "changes",
    [
        ["content = '{}'"],
        ["subject = 'p2'"],
        ["status = 'approved'"],
        ["status = 'approved', decided_by = 'ana', decided_role = 'admin', decided_at = now()"],
        ["status = 'approved', decided_by = 'bo', decided_role = 'writer', decided_at = now()"],
        [
            "status = 'rejected', decided_by = 'bo', decided_role = 'admin', decided_at = now()",
            "status = 'approved'",
        ],
    ],
)
async def test_the_database_holds_the_invariants(app, changes):
    await ask(app)
    for change in changes[:-1]:
        await app.db.pool.execute(f"UPDATE memql.approvals SET {change}")
    with pytest.raises(asyncpg.IntegrityConstraintViolationError):
        await app.db.pool.execute(f"UPDATE memql.approvals SET {changes[-1]}")


async def test_the_command_shows_all_that_the_digest_covers(app):
    content = {"before": "pay 5\nto Zoë", "after": "pay 5\x1b[8m000\nto Zoë", "tags": [1, {}]}
    approval = await ask(app, replace(PAYOUT, content=content))
    listed, shown, exact = await asyncio.gather(
        app.cli("approval", "list", "--status", "pending"),
        app.cli("approval", "show", approval),
        app.cli("approval", "show", approval, "--json"),
    )
    assert approval in listed.out
    assert "+pay 5\\x1b[8m000" in shown.out
    assert "\x1b" not in shown.out
    canonical = json.dumps(
        exact.json["content"], sort_keys=True, separators=(",", ":"), ensure_ascii=False
    )
    assert exact.json["digest"] == "sha256:" + hashlib.sha256(canonical.encode()).hexdigest()
    assert "Approved payout" in (await app.cli("approval", "approve", approval)).out
    late = await app.cli("approval", "reject", approval)
    assert (late.code, "approval_decided" in late.err) == (1, True)
