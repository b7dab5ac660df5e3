"""What the services of a drain share while it holds its lease under one program."""

import contextlib
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from memql.language.concepts import Concept
from memql.language.values import Payload, Row
from memql.store.fences import Fence, ProgramReplaced
from memql.store.links import for_client
from memql.store.programs import Loaded
from memql.store.store import Store
from memql.store.writer import Transaction
from memql.sync.settings import SyncSettings


@dataclass(frozen=True, slots=True)
class Term:
    name: str
    """The connector's."""
    store: Store
    settings: SyncSettings
    fence: Fence
    loaded: Loaded
    concepts: Mapping[str, Concept]
    """Those that name the connector. It is shown no others."""

    @contextlib.asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        """Commits only while both the lease and the program are still those of this term."""
        async with self.store.writer.transaction(self.fence) as transaction:
            if transaction.loaded is not self.loaded:
                raise ProgramReplaced("the program has been replaced")
            yield transaction

    async def now(self) -> datetime:
        """By the database's clock, which is the only one that the version guard trusts."""
        now: datetime = await self.store.db.pool.fetchval("SELECT clock_timestamp()")
        return now


def outward(concept: Concept, payload: Payload) -> Payload:
    """A stored payload as a client would see it, which is how a connector does."""
    shown: Payload = for_client(concept, Row("", concept.id, "", 0, "", "", {}, payload))["payload"]
    return shown
