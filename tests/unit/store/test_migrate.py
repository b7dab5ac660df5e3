"""Bringing a database's schema up to date."""

import asyncio

import pytest

from memql.errors import Conflict
from memql.store.database import Database
from memql.store.migrate import MIGRATIONS, migrate


async def test_several_processes_may_migrate_at_once(new_database):
    url = await new_database("template0")
    databases = [await Database.connect(url) for _ in range(4)]

    await asyncio.gather(*map(migrate, databases))

    applied = await databases[0].pool.fetchval("SELECT count(*) FROM memql.migrations")
    assert applied == len(list(MIGRATIONS.glob("*.sql")))
    await asyncio.gather(*(each.close() for each in databases))


async def test_a_newer_schema_is_left_alone_and_a_diverging_one_refused(db):
    await db.pool.execute("INSERT INTO memql.migrations (name) VALUES ('9999_later')")
    await migrate(db)

    await db.pool.execute("DELETE FROM memql.migrations WHERE name = '0002_rows'")
    with pytest.raises(Conflict, match="9999_later"):
        await migrate(db)
