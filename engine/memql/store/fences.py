"""What stops a replica that is behind from committing: an old program, or a lease it lost."""

from dataclasses import dataclass

from asyncpg import PostgresError

from memql.store.database import Connection


@dataclass(frozen=True, slots=True)
class Fence:
    """One term of a lease."""

    lease: str
    epoch: int


# asyncpg raises the subclass that declares a failure's SQLSTATE.
class ProgramReplaced(PostgresError):
    """Reload the program, then do the work again."""

    sqlstate = "MQ001"


class LeaseLost(PostgresError):
    """Stop: another replica has the work now."""

    sqlstate = "MQ002"


async def check_fence(connection: Connection, program: str | None, fence: Fence | None) -> None:
    """What it finds true stays true until the transaction ends."""
    lease, epoch = (fence.lease, fence.epoch) if fence else (None, None)
    await connection.execute("SELECT memql.fence($1, $2, $3)", program, lease, epoch)
