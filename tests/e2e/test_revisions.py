"""Reviewed revisions on real engine processes, which die at the worst moments."""

import asyncio
import re
import shlex

import pytest

from memql.errors import Unavailable
from tests.harness import OWNER_KEY, eventually, install
from tests.manual import blocks
from tests.scenarios.wiki import BUNDLE, PAGE, Wiki, decide, settled

BEFORE, AFTER = "Returns take 14 days.", "Returns take 30 days."
TURNSTILE = """
CREATE FUNCTION turnstile() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(42);
    RETURN NULL;
END $$;
CREATE TRIGGER held AFTER {} EXECUTE FUNCTION turnstile();
"""
HELD_UP = """
SELECT pid FROM pg_locks JOIN pg_stat_activity USING (pid)
WHERE locktype = 'advisory' AND objid = 42 AND NOT granted AND datname = current_database()
"""
MOMENTS = {
    "just before": ("INSERT ON memql.versions FOR EACH ROW WHEN (new.version = 2)", 1),
    "just after": (
        "UPDATE ON memql.steps FOR EACH ROW WHEN (new.status = 'succeeded')",
        2,
    ),
}
"""Where a commit stops, and how many versions the page has by then."""


@pytest.fixture
async def engine(spawn, db):
    await install(db, BUNDLE)
    return lambda: spawn("serve", "--role", "bff")


async def runs_are_over(db):
    return await db.pool.fetchval(
        "SELECT NOT EXISTS (SELECT FROM memql.runs WHERE finished_at IS NULL)"
        " AND NOT EXISTS (SELECT FROM memql.events)"
    )


@pytest.mark.parametrize("moment", MOMENTS)
async def test_a_crash_around_the_write_leaves_one_new_version(engine, db, moment):
    trigger, versions = MOMENTS[moment]
    first = await engine()
    wiki = await Wiki.open(first)
    revision = await wiki.propose()
    await eventually(lambda: runs_are_over(db))
    await db.pool.execute(TURNSTILE.format(trigger))
    async with db.session() as holder:
        await holder.execute("SELECT pg_advisory_lock(42)")
        await decide(wiki.bo, revision)
        held = await eventually(lambda: db.pool.fetchval(HELD_UP))
        await first.kill()
        await db.pool.execute("SELECT pg_terminate_backend($1, 5000)", held)
    await db.pool.execute("DELETE FROM memql.runners")  # as its heartbeat would soon run out
    written = "SELECT count(*) FROM memql.versions WHERE concept = $1"
    assert await db.pool.fetchval(written, PAGE) == versions
    assert not await runs_are_over(db)

    second = await engine()
    await eventually(lambda: runs_are_over(db))
    assert (await settled(second.client, revision))["status"] == "applied"
    history = await second.client.history(PAGE, "p")
    assert [version.payload["body"] for version in history] == [BEFORE, AFTER]


async def test_a_second_recipe_keeps_its_draft_across_a_restart_and_two_reviews(engine):
    first = await engine()
    wiki = await Wiki.open(first)
    revision = await wiki.propose("  Sale items are final. ", recipe="t.editorThenAdmin")
    reviewed = await decide(wiki.bo, revision)
    revision = await settled(wiki.ana, revision)
    await first.kill()
    with pytest.raises(Unavailable):
        await wiki.bodies()

    second = await engine()
    assert (await decide(second.client, revision))["digest"] == reviewed["digest"]
    assert (await settled(second.client, revision))["status"] == "applied"
    body = (await second.client.get(PAGE, "p")).payload["body"]
    assert body == reviewed["content"]["after"]
    assert body.startswith(f"{BEFORE} Sale items are final. (20")


async def test_nothing_is_written_without_approval_or_over_a_later_edit(engine):
    wiki = await Wiki.open(await engine())
    unasked = await wiki.propose(recipe="t.unasked")
    assert (unasked["status"], unasked["errorCode"]) == ("failed", "approval_required")
    revision = await wiki.propose()
    await wiki.bo.put(PAGE, "p", {"body": "Edited meanwhile."})
    await decide(wiki.bo, revision)
    assert (await settled(wiki.ana, revision))["status"] == "conflict"
    assert await wiki.bodies() == [BEFORE, "Edited meanwhile."]


@pytest.fixture
def manual(tmp_path, monkeypatch, model):
    """Saves its bundle, and gives its commands."""
    files = blocks("workflows/revisions.md", "memql|gotmpl")
    names = ("providers.memql", "concepts.memql", "automations.memql", "rewrite.tmpl")
    (tmp_path / "wiki").mkdir()
    for name, block in zip(names, [model.provider(notes="@default"), *files], strict=True):
        (tmp_path / "wiki" / name).write_text(block)
    monkeypatch.chdir(tmp_path)
    [script] = blocks("workflows/revisions.md", "sh")
    return [shlex.split(line, comments=True) for line in re.findall(r"^memql (.*)", script, re.M)]


async def test_a_model_is_asked_once_and_its_text_reviewed_twice(spawn, manual, model):
    dev = await spawn("dev", "wiki")
    wiki = Wiki(await dev.client_for("ana"), await dev.client_for("bo"))
    await wiki.ana.put("v1:wiki:page", "p", {"body": BEFORE, "editor": "bo"})
    model.will(AFTER)
    revision = await wiki.propose(
        None, conceptId="v1:wiki:page", instruction="Allow a month", recipe="wiki.rewriteThenReview"
    )
    for reviewer in (wiki.ana, wiki.bo):
        assert (await decide(reviewer, revision))["content"]["after"] == AFTER
        revision = await settled(wiki.ana, revision)
    assert (await wiki.ana.get("v1:wiki:page", "p")).payload["body"] == AFTER
    (asked,) = model.requests
    assert asked["messages"][0]["content"].endswith(f"Allow a month\n\n{BEFORE}")


async def test_the_manual_works_as_written(spawn, manual, tmp_path):
    dev = await spawn("dev", "wiki")
    await dev.client.put("v1:wiki:page", "returns", {"body": "14 days\nwith a receipt\n"})
    made = await dev.client.request("POST", ("v1", "keys"), {"user": "bo", "role": "writer"})
    read, propose, show, approve = manual

    assert (await dev.cli(*read[: read.index(">")])).out == "14 days\nwith a receipt\n"
    (tmp_path / "returns.md").write_bytes("\ufeff30 days\r\nwith a receipt\r\n".encode())
    approval = (await dev.cli(*propose)).out.split()[-1]
    show[2] = approve[2] = approval
    assert "-14 days\n  +30 days\n" in (await dev.cli(*show, key=made.result["key"])).out
    assert "someone else must" in (await dev.cli(*approve, key=OWNER_KEY)).err
    await dev.cli(*approve, key=made.result["key"])
    (revision,) = (await dev.cli("revision", "list", "--json")).json
    await settled(dev.client, revision)
    page, late = await asyncio.gather(
        dev.client.get("v1:wiki:page", "returns"), dev.cli("revision", "cancel", revision["id"])
    )
    assert page.payload["body"] == "30 days\nwith a receipt\n"
    assert "already ended, as applied" in late.err
