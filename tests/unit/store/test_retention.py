"""Which versions `@retention` expires, and where they go."""

import pytest

from memql.errors import NotFound
from memql.store import retention
from tests.harness import eventually

OLD, OLDER = "2020-06-01T00:00:00Z", "2020-01-01T00:00:00Z"
READING = "v1:t:reading"
ERP = {"erp": {"type": "http", "http": {"baseUrl": "http://127.0.0.1:9", "domains": []}}}


def readings(annotations):
    return f"""
{annotations}
concept reading {{ value int }}

mutation reading take {{
  args {{
    id  string!
    at  string
  }}
  insert {{ id: args.id, createdAt: args.at, value: 1 }}
}}"""


async def swept(start, annotations):
    """`idle` has two old versions; `busy` has those and a new one."""
    app = await start(readings(annotations), connectors=ERP, roles=["bff"])
    for row_id, times in (("idle", (OLDER, OLD)), ("busy", (OLDER, OLD, None))):
        for at in times:
            await app.client.mutation("t.take", id=row_id, at=at)
    concept = app.store.concept(READING)
    await retention.sweep(app.store, concept, concept.retention)
    return app


async def versions(app, table):
    query = f"SELECT id, version FROM memql.{table} WHERE concept = $1"
    return {tuple(row) for row in await app.db.pool.fetch(query, READING)}


async def test_old_versions_move_to_the_archive_and_the_newest_stays(start, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 2)
    app = await swept(start, '@retention(ttl="30d")')

    assert await versions(app, "versions") == {("idle", 2), ("busy", 3)}
    assert await versions(app, "archived_versions") == {("idle", 1), ("busy", 1), ("busy", 2)}


async def test_without_keep_latest_the_row_itself_goes_and_its_numbers_are_not_reused(start):
    app = await swept(start, '@retention(ttl="30d", keepLatest=false, archive="none")')

    with pytest.raises(NotFound):
        await app.client.get(READING, "idle")
    assert await versions(app, "archived_versions") == set()
    await app.client.mutation("t.take", id="idle")
    assert await versions(app, "versions") == {("idle", 3), ("idle", 4), ("busy", 3)}


async def test_a_version_that_has_yet_to_be_delivered_does_not_expire(start):
    app = await swept(start, '@retention(ttl="30d")\n@mirroredTo("erp")')

    assert len(await versions(app, "versions")) == 5


async def test_an_engine_sweeps_by_itself(start):
    app = await start(readings('@retention(ttl="1s")'))
    for at in (OLDER, OLD):
        await app.client.mutation("t.take", id="a", at=at)

    assert await eventually(lambda: versions(app, "archived_versions")) == {("a", 1)}
