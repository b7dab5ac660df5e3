"""Each engine's heartbeat, from which the operator learns what is really being served."""

import dataclasses
from dataclasses import dataclass
from typing import Final

from memql.store.database import Database
from memql.store.hints import notify
from memql.store.sql import statements

SQL = statements(__file__)
TOPIC: Final = "replicas"
"""Hinted when a replica arrives, leaves or has something new to report."""
BEAT_SECONDS: Final = 3
LIVE_SECONDS: Final = 10


@dataclass(frozen=True, slots=True)
class Replica:
    identity: str
    pod: str
    roles: list[str]
    connector: str | None = None
    program: str | None = None
    """The digest that it serves."""
    refusal: str | None = None
    """Why it will not serve the program in force."""
    keys_revision: str | None = None
    unbound: str | None = None
    """Why a drain cannot bind its connector."""


async def report(db: Database, replica: Replica) -> None:
    async with db.pool.acquire() as connection:
        if await connection.fetchval(SQL["report"], replica.identity, dataclasses.asdict(replica)):
            await notify(connection, TOPIC)


async def leave(db: Database, identity: str) -> None:
    async with db.pool.acquire() as connection:
        await connection.execute(SQL["leave"], identity)
        await notify(connection, TOPIC)


async def live(db: Database) -> list[Replica]:
    known = {field.name for field in dataclasses.fields(Replica)}  # a newer engine may say more
    return [
        Replica(**{key: value for key, value in row["report"].items() if key in known})
        for row in await db.pool.fetch(SQL["live"], LIVE_SECONDS)
    ]
