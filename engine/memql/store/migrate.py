"""Brings the database's schema up to date. Safe when several processes start at once."""

from pathlib import Path

from memql.store.database import Database
from memql.store.sql import statements

SQL = statements(__file__)
MIGRATIONS = Path(__file__).with_name("migrations")


async def migrate(db: Database) -> None:
    """Migrations of a newer engine are left alone: each tolerates the engine before it."""
    async with db.transaction() as connection:
        await connection.execute(SQL["lock"])
        if not await connection.fetchval(SQL["is_prepared"]):
            await connection.execute(SQL["prepare"])
        applied = {row["name"] for row in await connection.fetch(SQL["applied"])}
        for file in sorted(MIGRATIONS.glob("*.sql")):
            if file.stem not in applied:
                await connection.execute(file.read_text(encoding="utf-8"))
                await connection.execute(SQL["record"], file.stem)
