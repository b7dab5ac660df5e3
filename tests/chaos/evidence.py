"""What a run leaves to be judged: the records of the clients, the remote side and the API."""

import json
from collections import defaultdict
from dataclasses import dataclass

from memql.errors import NotFound
from tests.chaos.program import COLLECTIONS, CONNECTOR, MARK, ORDER, PRICE, PRODUCT, SHELF
from tests.chaos.site import PATIENCE_SECONDS
from tests.harness import eventually

REQUEST = "v1:platform:inboundRequest"


@dataclass
class Evidence:
    writes: list
    webhooks: list
    surprises: list
    jobs: list
    followed: list
    revisions: dict
    pushes: list
    charges: list
    eras: list
    history: dict
    """By concept and id, each row's versions in order."""
    unreconciled: dict
    """The products' versions before the last reconcile, which would cover up a lost webhook."""
    requests: dict
    """The status of each webhook that was acknowledged."""
    runs: list
    tracebacks: list


async def gather(site, load):
    """Lets the installation come to rest, reconciles it, and reads it all back."""
    if not site.eras[-1].is_mirror:
        await site.flip()
    await site.swap(scheduled=False)
    await site.wait_until_ready()
    await eventually(lambda: _is_at_rest(site.db), PATIENCE_SECONDS)
    client = site.apis[0].engine.client
    unreconciled = await _history(client, PRODUCT)
    for concept in COLLECTIONS:
        await _reconcile(client, concept)
    return Evidence(
        writes=load.writes,
        webhooks=load.webhooks,
        surprises=load.surprises,
        jobs=load.jobs,
        followed=load.followed,
        revisions=site.remote.revisions,
        pushes=site.remote.pushes,
        charges=site.remote.charges,
        eras=site.eras,
        history={c: await _history(client, c) for c in (PRICE, PRODUCT, SHELF, ORDER, MARK)},
        unreconciled=unreconciled,
        requests={hook.request: await _status(client, hook.request) for hook in load.webhooks},
        runs=await _runs(client),
        tracebacks=[found for replica in site.replicas.values() for found in _tracebacks(replica)],
    )


async def _is_at_rest(db):
    """Only decides when to look. One snapshot sees the work that is passing between two queues."""
    waiting = await db.pool.fetchrow(
        """
        SELECT (SELECT count(*) FROM memql.outbox) AS entries,
            (SELECT count(*) FROM memql.inbound WHERE due_at IS NOT NULL) AS webhooks,
            (SELECT count(*) FROM memql.refetches) AS refetches,
            (SELECT count(*) FROM memql.sync_jobs WHERE finished_at IS NULL) AS jobs,
            (SELECT count(*) FROM memql.events) AS events,
            (SELECT count(*) FROM memql.runs WHERE finished_at IS NULL) AS runs,
            (SELECT count(*) FROM memql.ticks) AS schedules
        """
    )
    assert not any(waiting), f"the work never ended: {dict(waiting)}"
    return True


async def _reconcile(client, concept):
    async def has_ended():
        status = (await client.builtin("platform.datasyncJob", jobId=job["id"]))["status"]
        return status not in ("queued", "running")

    (job,) = await client.builtin(
        "platform.datasyncStartReconcile", connector=CONNECTOR, conceptId=concept
    )
    await eventually(has_ended, PATIENCE_SECONDS)


async def _history(client, concept):
    rows, cursor = defaultdict(list), None
    while (page := await client.changes(concept, cursor, wait=0)).result:
        cursor = page.cursor
        for version in page.result:
            rows[version.id].append(version)
    return dict(rows)


async def _status(client, request):
    try:
        return (await client.get(REQUEST, request)).payload["status"]
    except NotFound:
        return "missing"


async def _runs(client):
    runs, after = [], {}
    while page := await client.builtin("platform.listRuns", limit=1000, **after):
        runs += page
        after = {"before": page[-1]["id"]}
    return runs


def _tracebacks(replica):
    """An engine that meets a fault says so in a line. More than that is a fault of its own."""
    for line in replica.log.read_text().splitlines():
        entry = json.loads(line) if line.startswith("{") else {"level": "error", "message": line}
        if entry["level"] == "error" or "exception" in entry:
            yield f"{replica.log.name}: {entry['message']}\n{entry.get('exception', '')}".strip()
