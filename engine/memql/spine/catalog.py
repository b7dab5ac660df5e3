"""The automations that goals may reuse. An entry counts only while its approval stands."""

from dataclasses import astuple, dataclass
from datetime import timedelta
from typing import Final

from memql.approvals.service import Approvals
from memql.approvals.subjects import Subject, Terms
from memql.errors import Forbidden, NotFound, TooLarge
from memql.language.actors import Actor
from memql.language.values import Payload, Value
from memql.spine import words
from memql.spine.plans import Plan
from memql.store.sql import statements
from memql.store.store import Store
from memql.workflows.context import new_id
from memql.workflows.ports import is_author

SQL = statements(__file__)
KIND: Final = "catalog"
MAX_ENTRIES: Final = 1000
MAX_PENDING: Final = 20
"""Of one user."""
MAX_MATCHES: Final = 10


@dataclass(frozen=True, slots=True)
class Entry:
    id: str
    name: str
    statement: str
    template: str | None
    source: str | None
    proposed_by: str

    @property
    def plan(self) -> Plan:
        return Plan("catalog", self.id, self.template, self.source)

    @property
    def subject(self) -> Subject:
        what = {"template": self.template} if self.template else {"source": self.source}
        content = {"statement": self.statement, **what}
        return Subject(KIND, self.id, content, f"Let goals reuse {self.name}", self.proposed_by)


class Catalog:
    def __init__(self, store: Store, approvals: Approvals) -> None:
        self._db = store.db
        self._approvals = approvals

    async def matching(self, statement: str, is_exact: bool) -> list[Entry]:
        """The most alike first, and then the newest."""
        wanted = words.signature(statement), MAX_MATCHES
        if is_exact:
            rows = await self._db.pool.fetch(SQL["exact"], *wanted)
        else:
            rows = await self._db.pool.fetch(SQL["near"], *wanted, words.gist(statement))
        return [Entry(*row) for row in rows]

    async def propose(self, name: str, statement: str, plan: Plan, actor: Actor) -> Value:
        entry_id = new_id().hex[-16:]
        entry = Entry(entry_id, name, statement, plan.template, plan.source, actor.user_id)
        async with self._db.transaction() as connection:
            await connection.execute(SQL["lock"])
            [(kept, pending)] = await connection.fetch(SQL["counts"], actor.user_id)
            if kept >= MAX_ENTRIES or pending >= MAX_PENDING:
                raise TooLarge(
                    "catalog_full",
                    f"the catalog holds {MAX_ENTRIES:,} entries, and {MAX_PENDING} proposals of "
                    "one user; remove one first",
                )
            reduced = words.signature(statement), words.gist(statement)
            await connection.execute(SQL["add"], *astuple(entry), *reduced)
        approval = await self._approvals.ask(
            entry.subject, Terms("developer", allow_requester=True)
        )
        return {"entryId": entry.id, "name": name, "approvalId": approval.id}

    async def list(self, args: Payload, actor: Actor) -> Value:
        """What has not been approved is for its proposer, and for those who may decide."""
        rows = await self._db.pool.fetch(SQL["list"], is_author(actor), actor.user_id)
        return [shown for (shown,) in rows]

    async def remove(self, args: Payload, actor: Actor) -> Value:
        async with self._db.transaction() as connection:
            proposer = await connection.fetchval(SQL["remove"], args["entryId"])
            if proposer is None:
                raise NotFound("entry_unknown", "no entry has that id; see `memql catalog list`")
            if proposer != actor.user_id and not is_author(actor):
                message = "only its proposer, a developer or an owner removes an entry"
                raise Forbidden("role_required", message)
            await self._approvals.close(KIND, args["entryId"], connection)
        return {"entryId": args["entryId"]}

    async def prune(self, age: timedelta) -> None:
        """Those that were never approved."""
        async with self._db.transaction() as connection:
            for (entry_id,) in await connection.fetch(SQL["prune"], age):
                await self._approvals.close(KIND, entry_id, connection)
