"""The role that analysts log in as."""

import base64
import hashlib
import hmac
import secrets
from typing import Final, NamedTuple

from asyncpg import InsufficientPrivilegeError

from memql.store.database import Database
from memql.store.sql import identifier, literal, statements

SQL = statements(__file__)
CONNECTIONS: Final = 20
"""So that dashboards cannot take the connections that the engines need."""
SCRAM_ROUNDS: Final = 4096


class Reader(NamedTuple):
    name: str
    oid: int | None
    """None while the role does not exist."""


async def find(db: Database) -> Reader:
    [row] = await db.pool.fetch(SQL["find"])
    return Reader(*row)


async def ensure(db: Database) -> Reader:
    """Creates the role if it is missing and our user may."""
    async with db.transaction() as connection:
        await connection.execute(SQL["lock"])
        [(name, oid)] = await connection.fetch(SQL["find"])
        if oid is None and await connection.fetchval(SQL["may_create"]):
            await connection.execute(SQL["create"].format(role=identifier(name), limit=CONNECTIONS))
    return await find(db)


async def set_password(db: Database, reader: Reader, password: str) -> bool:
    """False if the role is an administrator's, and not ours to alter. Empty bars logging in."""
    verifier = literal(_scram_verifier(password)) if password else "NULL"
    try:
        await db.pool.execute(SQL["password"].format(role=identifier(reader.name), to=verifier))
    except InsufficientPrivilegeError:
        return False
    return True


def _scram_verifier(password: str) -> str:
    """What the server stores (RFC 5802). The password itself could end up in its statement log."""
    salt = secrets.token_bytes(16)
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, SCRAM_ROUNDS)
    stored = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    parts = (salt, stored, hmac.digest(salted, b"Server Key", "sha256"))
    return "SCRAM-SHA-256${}:{}${}:{}".format(
        SCRAM_ROUNDS, *(base64.b64encode(part).decode() for part in parts)
    )
