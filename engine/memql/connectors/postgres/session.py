"""Short transactions on the other database, and what their failures mean to the runtime."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Final

import asyncpg
from asyncpg import exceptions

from memql.connectors.batches import ItemFault
from memql.store.database import CONNECT_SECONDS, OUTAGES, Connection
from memql.sync.contract import ConnectorError, Outage, Permanent

CONNECTIONS: Final = 6

# Local to the transaction, so that they hold behind a pooler. They fix how a key reads as text.
_SETTINGS: Final = (
    "SET LOCAL timezone = 'UTC'; SET LOCAL datestyle = 'ISO'; SET LOCAL statement_timeout = {:d}"
)


class Sessions:
    def __init__(self, uri: str, timeout: float) -> None:
        self._uri = uri
        self._settings = _SETTINGS.format(round(timeout * 1000))
        self._pool: asyncpg.Pool[asyncpg.Record] | None = None
        self._opening = asyncio.Lock()

    def close(self) -> None:
        if self._pool:
            self._pool.terminate()

    @contextlib.asynccontextmanager
    async def transaction(self, readonly: bool) -> AsyncIterator[Connection]:
        pool, connection = await self._acquire()
        try:
            async with connection.transaction(readonly=readonly):
                await connection.execute(self._settings)
                yield connection
        except exceptions.QueryCanceledError:
            raise ConnectorError(
                "a statement passed postgres.timeout; look for a lock, or index the key"
            ) from None
        except (*OUTAGES, exceptions.InterfaceError) as error:
            raise Outage(f"the database is away: {_said(error)}") from None
        except (exceptions.ForeignKeyViolationError, exceptions.PLPGSQLError) as error:
            raise ItemFault(_said(error)) from None
        except (exceptions.DataError, exceptions.IntegrityConstraintViolationError) as error:
            raise Permanent(_said(error)) from None
        except exceptions.InvalidColumnReferenceError:
            raise ConnectorError("the key column has no unique index; add one to push") from None
        except exceptions.PostgresError as error:
            raise ConnectorError(_said(error)) from None
        finally:
            await pool.release(connection)

    async def _acquire(
        self,
    ) -> "tuple[asyncpg.Pool[asyncpg.Record], asyncpg.pool.PoolConnectionProxy[asyncpg.Record]]":
        try:
            async with self._opening:
                self._pool = self._pool or await asyncpg.create_pool(
                    self._uri,
                    min_size=0,
                    max_size=CONNECTIONS,
                    timeout=CONNECT_SECONDS,
                    statement_cache_size=0,
                )
            return self._pool, await self._pool.acquire()
        except ValueError:
            # The parser's own message quotes parts of the URI.
            cause = "the URI is malformed; write postgresql://user:password@host/database"
        except (OSError, exceptions.PostgresError, exceptions.InterfaceError) as error:
            cause = _said(error)
        raise Outage(f"cannot connect to the database: {cause}")


def _said(error: Exception) -> str:
    """Without the detail, which can quote a whole row."""
    said = getattr(error, "message", None) or str(error) or type(error).__name__
    return said[:300]
