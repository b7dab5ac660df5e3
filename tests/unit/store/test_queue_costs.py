"""Looking at a queue costs the same however much finished work it keeps."""

import pytest

from memql.language.actors import Actor
from memql.store.database import Database
from memql.workflows.history import History
from tests.unit.store.reading import OWNER, Library

FINISHED = 20_000
AGED = "now() - n * interval '1 s'"
FILL = f"""
INSERT INTO memql.outbox_closed (
    seq, version, created_at, attempts, status, target, concept, row_id, action, key)
SELECT n, 1, {AGED}, 1, CASE n WHEN 7000 THEN 'dead' ELSE 'delivered' END, 'acme', 'v1:t:price',
    'p' || n, 'upsert', 'key ' || n
FROM generate_series(1, {FINISHED}) AS n;

INSERT INTO memql.inbound (id, received_at, processed_at, is_text, status, source, headers, body)
SELECT n, {AGED}, {AGED}, true, CASE n WHEN 7000 THEN 'failed' ELSE 'processed' END,
    'acme', '{{}}', ''
FROM generate_series(1, {FINISHED}) AS n;

INSERT INTO memql.runs (
    id, started_at, finished_at, term, role, kind, name, trigger, status, program, definition,
    actor)
SELECT gen_random_uuid(), {AGED}, CASE WHEN n <> 9000 THEN now() END, 1, 'bff', 'automation',
    CASE n WHEN 8000 THEN 't.rare' ELSE 't.common' END, 'call',
    CASE n WHEN 7000 THEN 'failed' WHEN 9000 THEN 'pending' ELSE 'succeeded' END, '', '',
    jsonb_build_object('user_id', CASE n WHEN 6000 THEN 'ann' ELSE 'bob' END, 'role', 'writer')
FROM generate_series(1, {FINISHED}) AS n;
ANALYZE"""


@pytest.fixture
async def db(database_url):
    """With one connection, whose statistics `pages_read` can ask for."""
    db = await Database.connect(database_url, size=1)
    yield db
    await db.close()


async def pages_read(db, work):
    """By the last of enough runs for PostgreSQL to have settled on a plan. Gives its result too."""

    async def so_far():
        await db.pool.execute("SELECT pg_stat_force_next_flush()")
        return await db.pool.fetchval(
            "SELECT sum(pg_stat_get_blocks_fetched(oid)) FROM pg_class "
            "WHERE relnamespace = 'memql'::regnamespace"
        )

    for _ in range(7):
        await work()
    before = await so_far()
    result = await work()
    return await so_far() - before, result


async def test_a_listing_reads_past_none_of_the_finished_work(db):
    shop = await Library.open(db, "")
    await db.pool.execute(FILL)
    history = History(db, None)

    def query(name, **args):
        found = shop.store.program.queries[f"platform.{name}"]
        return lambda: shop.reads.value(found, args, OWNER)

    def runs(actor=OWNER, **args):
        return lambda: history.list(args, actor)

    listings = {
        "pending entries": (query("outboxPending"), 0),
        "dead letters": (query("outboxDeadLetters", target="acme"), 1),
        "requests": (query("inboundRequestsByStatus"), 100),
        "processed requests": (query("inboundRequestsByStatus", status="processed"), 100),
        "failed requests": (query("inboundRequestsByStatus", status="failed"), 1),
        "runs": (runs(), 50),
        "failed runs": (runs(status="failed"), 1),
        "queued runs": (runs(status="queued"), 1),
        "runs by name": (runs(name="rare"), 1),
        "runs by qualified name": (runs(name="t.rare"), 1),
        "a user's runs": (runs(Actor("ann", "writer")), 1),
    }
    for name, (listing, length) in listings.items():
        pages, found = await pages_read(db, listing)
        assert len(found) == length, name
        assert 0 < pages < 30, name
