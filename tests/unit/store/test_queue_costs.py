"""Looking at a queue costs the same however much finished work it keeps."""

from functools import partial

import pytest

from memql.language.actors import Actor
from memql.store.database import Database
from memql.sync import inbound, queue, staging
from memql.workflows import triggers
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


CHURN = f"""
INSERT INTO memql.outbox (target, concept, row_id, version, action, key, due_at)
SELECT 'acme', 'v1:t:price', 'p' || n, 1, 'upsert', '', {AGED}
FROM generate_series(10, {FINISHED}) AS n;
INSERT INTO memql.outbox (target, concept, row_id, version, action, key, due_at)
SELECT target, concept, row_id, 2, action, key, NULL FROM memql.outbox;
DELETE FROM memql.outbox;

INSERT INTO memql.events (automation, event)
SELECT 't.on' || n % 2, '{{}}' FROM generate_series(1, {FINISHED}) AS n;
DELETE FROM memql.events WHERE seq < {FINISHED};

INSERT INTO memql.inbound (id, received_at, due_at, is_text, source, headers, body)
SELECT n, {AGED}, now(), true, 'acme', '{{}}', '' FROM generate_series({FINISHED}, 1, -1) AS n;
UPDATE memql.inbound SET status = 'processed', due_at = NULL WHERE id <> '1';

INSERT INTO memql.sync_domains (connector, concept, direction)
VALUES ('acme', 'v1:t:item', 'inbound');
DO $$ BEGIN FOR n IN 1..3000 LOOP UPDATE memql.sync_domains SET stale_count = n; END LOOP; END $$"""


async def test_above_its_floor_a_queue_steps_over_no_dead_entries(db):
    async with db.session() as elsewhere:
        await elsewhere.execute("BEGIN; SELECT pg_current_xact_id()")
        await db.pool.execute(CHURN)
        now = await db.pool.fetchval("SELECT date_part('epoch', now())")
        closing = (None, None, "acme", "delivered", ["v1:t:price"], ["p1"], [1], [1], [])
        statements = {
            queue.SQL["claim"]: (None, None, None, "acme", 10, 1, 5, now - 20),
            queue.SQL["close"]: closing,
            triggers.SQL["next"]: ({}, 10, FINISHED - 20),
            inbound.SQL["first_due"]: ("acme", FINISHED - 20),
            staging.SQL["route"]: ("1", 1),
        }
        for statement, args in statements.items():
            pages, _ = await pages_read(db, partial(db.pool.fetch, statement, *args))
            assert 0 < pages < 100, statement
