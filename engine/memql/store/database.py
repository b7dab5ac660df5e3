"""Connections to PostgreSQL, and what its failures mean to a caller."""

import asyncio
import contextlib
import socket
import sys
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any, Final, Self, TypeAlias

import asyncpg
from asyncpg import exceptions

from memql.errors import Invalid, Unavailable
from memql.language.values import Value, decode_json, encode_json
from memql.store.watchdog import Watchdog

if TYPE_CHECKING:
    Session: TypeAlias = asyncpg.Connection[asyncpg.Record]
    Connection: TypeAlias = Session | asyncpg.pool.PoolConnectionProxy[asyncpg.Record]
else:
    Session = Connection = asyncpg.Connection

CONNECT_SECONDS: Final = 5
SILENCE_SECONDS: Final = 15
IDLE_TRANSACTION_SECONDS: Final = 5
"""No longer than a lease lasts, so a frozen replica cannot keep its successor out."""

OUTAGES: Final = (
    OSError,
    exceptions.PostgresConnectionError,
    exceptions.OperatorInterventionError,
    exceptions.InsufficientResourcesError,
    exceptions.IdleInTransactionSessionTimeoutError,
    exceptions.ReadOnlySQLTransactionError,
    exceptions.InternalClientError,  # from a connection that the server is in the middle of closing
)
"""The database is away, full, failing over or turning us down. The statement is not at fault."""


class Database:
    """A pool whose connections take and give `jsonb` as Python values, with every digit."""

    def __init__(self, url: str, pool: "asyncpg.Pool[asyncpg.Record]", watchdog: Watchdog) -> None:
        self.url = url
        self.pool = pool
        self._watchdog = watchdog
        self._watching = asyncio.create_task(watchdog.watch(pool))

    @classmethod
    async def connect(cls, url: str, size: int = 10) -> Self:
        """Connects lazily: a database that is away fails the first statement, not this."""
        watchdog = Watchdog(url, _open)
        pool = await asyncpg.create_pool(
            url,
            min_size=0,
            max_size=size,
            connect=watchdog.connect,
            init=_prepare,
            # Statements leave no session state, so the usual reset would be a wasted round trip.
            reset=watchdog.heard,
        )
        return cls(url, pool, watchdog)

    @contextlib.asynccontextmanager
    async def transaction(self) -> AsyncIterator[Connection]:
        async with self.pool.acquire() as connection, begin(connection):
            yield connection

    @contextlib.asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        """A connection outside the pool, for LISTEN and for long DDL."""
        connection = await self._watchdog.connect(self.url)
        try:
            yield connection
        finally:
            connection.terminate()

    async def close(self) -> None:
        self._watching.cancel()
        self.pool.terminate()


@contextlib.asynccontextmanager
async def begin(connection: Connection) -> AsyncIterator[None]:
    """A transaction, which must not span a call to another system: it is ended if it idles."""
    async with connection.transaction():
        await connection.execute(
            f"SET LOCAL idle_in_transaction_session_timeout = '{IDLE_TRANSACTION_SECONDS}s'"
        )
        yield


def is_outage(error: BaseException) -> bool:
    if isinstance(error, exceptions.InterfaceError):
        return not isinstance(error, ValueError)  # a ValueError here is a bad argument
    return isinstance(error, OUTAGES)


def explain(error: Exception) -> Exception:
    """The error to show for one that a statement raised."""
    if is_outage(error):
        cause = str(error) or "it did not answer in time"
        return Unavailable(
            "database_unavailable",
            f"cannot use the database ({cause}); check that it is up and that its URL is right",
        )
    return error


async def _open(dsn: str | None = None, **options: Any) -> Session:
    """Behind a pooler, each transaction may get another session, so no statement stays prepared."""
    connection = await _connect(dsn, **options)
    try:
        if not await is_pooled(connection):
            return connection
    except BaseException:
        connection.terminate()
        raise
    await connection.close()
    return await _connect(dsn, **options, statement_cache_size=0)


async def _connect(dsn: str | None, **options: Any) -> Session:
    try:
        connection: Session = await asyncpg.connect(dsn, timeout=CONNECT_SECONDS, **options)
    except asyncpg.PostgresError as refusal:  # a wrong password, say, or a database being restored
        raise ConnectionError(refusal.args[0]) from None
    except OSError:  # which a failed certificate check is, as well as a ValueError
        raise
    except asyncpg.ClientConfigurationError as error:
        raise Invalid("database_url_invalid", f"the database URL is wrong: {error}") from None
    except ValueError:  # its text may quote a piece of the password
        raise Invalid(
            "database_url_invalid",
            "the database URL must be like postgresql://user:password@host:5432/name, "
            "with special characters percent-encoded",
        ) from None
    _notice_silence(connection)
    return connection


async def is_pooled(connection: Connection) -> bool:
    """A pooler greets its clients with a process id of its own making."""
    statement = f"SELECT WHERE pg_backend_pid() <> {connection.get_server_pid()}"
    return await connection.execute(statement, timeout=CONNECT_SECONDS) == "SELECT 1"


def _notice_silence(connection: Session) -> None:
    """When a server's machine vanishes, TCP by default waits for it a quarter of an hour."""
    transport = connection._transport  # type: ignore[attr-defined]  # asyncpg has no option for it
    tcp = transport.get_extra_info("socket")
    if sys.platform == "linux" and tcp.family != socket.AF_UNIX:
        tcp.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
        tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, SILENCE_SECONDS // 3)
        tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, SILENCE_SECONDS // 3)
        tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, SILENCE_SECONDS * 1000)


async def _prepare(connection: Connection) -> None:
    # The planner's guesses about jsonb would have it compile queries that take a millisecond.
    # A server stuck sending to a frozen or lost replica is not idle, and keeps the locks it holds.
    await connection.execute(f"SET jit = off; SET tcp_user_timeout = '{IDLE_TRANSACTION_SECONDS}s'")
    await connection.set_type_codec(
        "jsonb", schema="pg_catalog", format="binary", encoder=_to_jsonb, decoder=_from_jsonb
    )


# The binary form of jsonb is a version byte, then the text.
def _to_jsonb(value: Value) -> bytes:
    return b"\x01" + encode_json(value)


def _from_jsonb(data: bytes) -> Value:
    return decode_json(data[1:])
