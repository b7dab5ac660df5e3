"""Brings the database's schema up to date. Safe when several processes start at once."""

from pathlib import Path

from memql.errors import Conflict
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
        known = {file.stem: file for file in MIGRATIONS.glob("*.sql")}
        pending, unknown = sorted(known.keys() - applied), sorted(applied - known.keys())
        if pending and unknown:
            message = (
                f"the database has the migration {unknown[0]}, which this build never had, "
                "and was left as it is; use the build that made it, or an empty database"
            )
            raise Conflict("database_unusable", message)
        for name in pending:
            await connection.execute(known[name].read_text(encoding="utf-8"))
            await connection.execute(SQL["record"], name)
