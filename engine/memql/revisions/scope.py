"""The operations that a revision's recipe is given, bound to that one revision."""

from typing import Final

import msgspec

from memql.approvals.service import AWAIT, Approvals
from memql.approvals.subjects import Subject
from memql.errors import Conflict, Invalid, MemqlError
from memql.language.actors import Actor
from memql.language.values import Payload, Value
from memql.models.service import AI, Models
from memql.revisions.documents import Document
from memql.store import users
from memql.store.reads import Reads
from memql.store.sql import statements
from memql.store.store import Store
from memql.store.writer import Transaction
from memql.store.writes import Stored
from memql.workflows.replays import PinnedRecipe

SQL = statements(__file__)
KIND: Final = "revision"
OPERATIONS: Final = ("revisionFacts", "revisionDraft", AWAIT, "revisionApply", AI)


class Revision(msgspec.Struct):
    id: str
    document: Document
    version: int
    recipe: PinnedRecipe
    given: Payload
    draft: str | None


class Scope:
    """One replay. The proposer's authority and the document's version are checked on each call."""

    def __init__(
        self, store: Store, reads: Reads, approvals: Approvals, models: Models, revision: Revision
    ) -> None:
        self._store = store
        self._reads = reads
        self._approvals = approvals
        self._models = models
        self._revision = revision
        self._subject: Subject | None = None
        self.is_applied = False

    async def replay(self) -> None:
        ask = self._approvals.operation(self._drafted)
        served = (self._facts, self._draft, ask, self._apply, self._models.builtins[AI])
        operations = dict(zip(OPERATIONS, served, strict=True))
        await self._revision.recipe.run(self._store, {}, operations)
        if not self.is_applied:
            raise Invalid("revision_not_applied", "its recipe ended without calling applyRevision")

    async def _facts(self, args: Payload, actor: Actor) -> Value:
        revision, document = self._revision, self._revision.document
        _, stored = await self._look()
        hidden = self._store.concept(document.concept).hidden_fields
        return {
            **revision.given,
            "conceptId": document.concept,
            "rowId": document.row_id,
            "field": document.field,
            "row": {name: value for name, value in stored.payload.items() if name not in hidden},
            "current": document.text_of(stored),
            "draft": revision.draft,
        }

    async def _draft(self, args: Payload, actor: Actor) -> Value:
        """The first draft stands, so a replay that computes another asks nobody a second time."""
        if self._subject:
            raise Conflict("revision_drafted", "a revision has one draft; propose another")
        revision, document = self._revision, self._revision.document
        text = args["text"] if revision.draft is None else revision.draft
        _, stored = await self._look()
        concept = self._store.concept(document.concept)
        document.require_writable(concept, stored, text)
        revision.draft = await self._store.db.pool.fetchval(SQL["draft"], revision.id, text)
        if revision.draft is None:
            raise _ended()
        content = {
            "conceptId": document.concept,
            "rowId": document.row_id,
            "field": document.field,
            "expectedVersion": revision.version,
            "proposedBy": actor.user_id,
            "recipe": revision.recipe.name,
            "instruction": revision.given.get("instruction"),
            "before": document.text_of(stored),
            "after": revision.draft,
        }
        self._subject = Subject(
            *(KIND, revision.id, content, f"Revise {document}", actor.user_id),
            row=(document.concept, document.row_id),
            domains=(concept.domain,),
        )
        return revision.draft

    async def _apply(self, args: Payload, actor: Actor) -> Value:
        """The version, the revision's end and the closing of its approvals share one commit."""
        revision, subject = self._revision, self._drafted()
        approvers = [each.decided_by for each in await self._approvals.require(subject)]
        actor, _ = await self._look()
        provenance = {"kind": KIND, "name": revision.id, "approvedBy": approvers}
        write = revision.document.write(
            actor, revision.version, subject.content["after"], provenance
        )

        async def commit(transaction: Transaction) -> Value:
            if not await transaction.connection.fetchval(SQL["end"], revision.id, "applied", None):
                raise _ended()
            (row,) = await transaction.write([write])
            if isinstance(row, MemqlError):
                raise row
            assert row is not None
            return {"version": row.version}

        written = await self._store.transact(commit)
        self.is_applied = True
        return written

    def _drafted(self) -> Subject:
        if self._subject is None:
            raise Invalid("revision_undrafted", "its recipe must call draftRevision first")
        return self._subject

    async def _look(self) -> tuple[Actor, Stored]:
        revision = self._revision
        actor = await users.as_of_now(self._store.db, revision.recipe.actor)
        stored = await revision.document.look(self._store, self._reads, actor)
        revision.document.require_version(stored, revision.version)
        return actor, stored


def _ended() -> Conflict:
    return Conflict("revision_ended", "the revision has already ended")
