"""`memql sync` and `memql outbox`, as a person and a program see them."""

import asyncio
import json

import pytest
from typer.testing import CliRunner

from memql.cli.main import app
from memql.errors import Conflict, Invalid
from memql.sync.contract import Permanent
from tests.harness import OWNER_KEY
from tests.unit.sync.support import ITEM, PRICE, answering, at, nothing, raising


@pytest.fixture
def memql(site):
    """In a thread, since a process for each command would be slow."""

    def run(line):
        env = {"MEMQL_URL": site.app.url, "MEMQL_KEY": OWNER_KEY}
        return CliRunner().invoke(app, line, env=env, catch_exceptions=False)

    return lambda line: asyncio.to_thread(run, line)


async def test_the_jobs_wait_for_their_end_and_report_it(site, acme, memql):
    acme.items = {"a": {"name": "Kettle", "at": at(1)}, "b": {"name": 7}}
    (job,) = json.loads((await memql("sync backfill acme --json")).stdout)
    assert (job["status"], job["applied"], job["rejected"]) == ("complete", 1, 1)
    assert "field name must be a string" in (await memql("sync rejected acme")).stdout

    acme.items["a"] = {"name": "Teapot", "at": at(2)}
    rehearsal = await memql("sync reconcile acme --dry-run")
    assert rehearsal.exit_code == 0
    assert [ITEM, "a", "changed", "at,", "name", "-"] in map(
        str.split, rehearsal.stdout.splitlines()
    )

    acme.on_list = raising(Permanent("it answered 403"))
    failed = await memql("sync reconcile acme")
    assert (failed.exit_code, "it answered 403" in failed.stderr) == (1, True)
    assert "reconcile failed: it answered 403" in (await memql("sync status")).stdout
    assert "it has not been reconciled" in (await memql(f"sync move-check {ITEM}")).stdout


async def test_a_job_that_cannot_start_is_not_waited_for(memql, monkeypatch):
    monkeypatch.setattr("memql.cli.sync_jobs.BLOCKED_SECONDS", 0)
    paused = json.loads((await memql("sync pause acme --json")).stdout)
    assert [domain["paused"] for domain in paused] == [True, True]

    with pytest.raises(Conflict, match="memql sync resume"):
        await memql("sync backfill acme")

    await memql("sync resume acme")
    assert (await memql("sync backfill acme")).exit_code == 0


async def test_dead_letters_are_listed_discarded_and_retried(site, acme, memql):
    acme.on_push = answering(Permanent("it answered 422"))
    for row_id in "abc":
        await site.price(row_id, 1)
    await site.entries("dead", 3)
    assert (await memql("outbox list")).stdout.count("it answered 422") == 3
    first, *_ = json.loads((await memql(f"outbox list --concept {PRICE} --json")).stdout)
    acme.on_push = nothing

    with pytest.raises(Invalid, match="--all"):
        await memql("outbox discard")
    assert (await memql(f"outbox discard {first['id']} --reason gone")).stdout == "Discarded 1.\n"
    retried = await memql("outbox retry --all --json")

    assert json.loads(retried.stdout) == {"retried": 2, "superseded": 0}
    await site.entries("delivered", 2)
