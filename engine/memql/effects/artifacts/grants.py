"""Tokens that let one attempt at one step upload its artifacts, and do nothing else."""

import secrets
from dataclasses import astuple, dataclass
from datetime import timedelta

from memql.effects.artifacts.records import Producer
from memql.errors import Unauthenticated
from memql.store.database import Database
from memql.store.keys import token_digest
from memql.store.sql import statements

SQL = statements(__file__)


@dataclass(frozen=True, slots=True)
class Grant:
    producer: Producer
    max_bytes: int
    """Of all the step's artifacts together."""


async def issue(db: Database, producer: Producer, lifetime: timedelta, max_bytes: int) -> str:
    token = f"mql_upl_{secrets.token_urlsafe(32)}"
    await db.pool.execute(
        SQL["issue"], token_digest(token), *astuple(producer), max_bytes, lifetime
    )
    return token


async def revoke(db: Database, producer: Producer) -> None:
    await db.pool.execute(SQL["revoke"], *astuple(producer))


async def authenticate(db: Database, token: str) -> Grant:
    row = await db.pool.fetchrow(SQL["find"], token_digest(token))
    if row is None:
        raise Unauthenticated("unauthenticated", "the upload token is unknown, or its step is over")
    *producer, max_bytes = row
    return Grant(Producer(*producer), max_bytes)
