"""Takes a row out of goals, their files, the catalog, and what models have replied."""

from collections.abc import Sequence
from typing import Final
from uuid import UUID

from memql.effects.artifacts import catalog as artifacts
from memql.store.database import Connection
from memql.store.sql import statements

SQL: Final = statements(__file__)


async def forget(connection: Connection, runs: Sequence[UUID], values: Sequence[str]) -> None:
    """A model may have put the row in other words, so its replies go without being searched."""
    await connection.execute(SQL["blank_replies"], runs)
    await connection.execute(SQL["drop_entries"], values)
    for (run,) in await connection.fetch(SQL["blank_goals"], runs, values):
        await artifacts.let_go(connection, str(run))
