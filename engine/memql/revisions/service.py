"""Revisions as people use them, and the builtin through which a run carries one forward."""

import secrets
from functools import partial
from typing import Final

import msgspec

from memql.approvals.service import KEPT, Approvals
from memql.approvals.subjects import Pending, digest_of
from memql.errors import Conflict, MemqlError, NotFound, TooLarge
from memql.language.actors import Actor
from memql.language.ids import short_id
from memql.language.values import Payload, Value
from memql.models.service import Models
from memql.revisions import scope
from memql.revisions.documents import Document
from memql.revisions.scope import OPERATIONS, Revision, Scope
from memql.store import events
from memql.store.reads import Reads
from memql.store.reads.tiers import admit_reader
from memql.store.sql import statements
from memql.store.store import Store
from memql.workflows.context import require_person
from memql.workflows.journal import interrupts
from memql.workflows.replays import PinnedRecipe, replaying
from memql.workflows.runs import Failure

SQL = statements(__file__)
DEFAULT_RECIPE: Final = "platform.revisions.reviewedByAnother"
PROPOSED: Final = "revision.proposed"
MAX_INSTRUCTION: Final = 8000
ENDINGS: Final = {"approval_rejected": "rejected", "document_moved": "conflict"}
"""By an error's code. Any other is a failure."""


class Revisions:
    def __init__(self, store: Store, reads: Reads, approvals: Approvals, models: Models) -> None:
        self._store = store
        self._reads = reads
        self._scope = partial(Scope, store, reads, approvals, models)
        self._pool = store.db.pool
        self.builtins = {
            "revisionsRead": self._read,
            "revisionsPropose": self._propose,
            "revisionsShow": self._show,
            "revisionsCancel": self._cancel,
            "revisionsAdvance": self._advance,
        }

    async def _read(self, args: Payload, actor: Actor) -> Value:
        document = _document(args)
        stored = await document.look(self._store, self._reads, actor)
        return {"version": stored.version, "text": document.text_of(stored)}

    async def _propose(self, args: Payload, actor: Actor) -> Value:
        """The same call again finds its revision, for as long as that is open or applied."""
        require_person(actor, "propose a revision")
        store, loaded = self._store, self._store.programs.current
        document, version = _document(args), int(args["expectedVersion"])
        given = {name: args.get(name) for name in ("text", "instruction", "reviewers")}
        if len(given["instruction"] or "") > MAX_INSTRUCTION:
            raise TooLarge("argument_invalid", f"instruction holds {MAX_INSTRUCTION} characters")
        recipe = PinnedRecipe.of(loaded, args.get("recipe") or DEFAULT_RECIPE, OPERATIONS, actor)
        proposal = document.concept, document.row_id, document.field, version, actor.user_id
        request = digest_of({"proposal": [*proposal, recipe.name], **given})
        if known := await self._pool.fetchval(SQL["requested"], request):
            return await self._show({"revisionId": known}, actor)
        stored = await document.look(store, self._reads, actor)
        document.require_version(stored, version)
        if given["text"] is not None:
            document.require_writable(store.concept(document.concept), stored, given["text"])
        await self._pool.execute(SQL["prune"], KEPT)
        async with store.db.transaction() as connection:
            opened = await connection.fetchval(
                SQL["open"], secrets.token_hex(8), *proposal, request, recipe, given
            )
            await events.announce(connection, loaded.program, PROPOSED, opened, actor.user_id)
        store.hints.send(events.TOPIC)
        return await self._show(opened, actor)

    async def _show(self, args: Payload, actor: Actor) -> Value:
        shown = await self._pool.fetchval(SQL["show"], args["revisionId"])
        if shown is None or not (shown["proposedBy"] == actor.user_id or actor.is_cluster_owner):
            message = "you have no revision with that id; `memql revision list` has yours"
            raise NotFound("revision_unknown", message)
        if actor.domains is not None:
            admit_reader(self._store.concept(shown["conceptId"]), actor)
        return shown

    async def _cancel(self, args: Payload, actor: Actor) -> Value:
        await self._show(args, actor)
        await self._end(args["revisionId"], "cancelled", None)
        shown = await self._show(args, actor)
        if shown["status"] != "cancelled":
            raise Conflict("revision_ended", f"it has already ended, as {shown['status']}")
        return shown

    async def _advance(self, args: Payload, actor: Actor) -> Value:
        """Anything may set it off, at any time: the gates decide what comes of that."""
        revision_id = args["revisionId"]
        found = await self._pool.fetchval(SQL["take"], revision_id, replaying(actor).run)
        try:
            if found:
                await self._scope(msgspec.convert(found, Revision)).replay()
        except Pending:
            await self._pool.execute(SQL["tidy"], revision_id)
        except MemqlError as error:
            if interrupts(error):
                raise
            await self._end(revision_id, ENDINGS.get(error.code, "failed"), Failure.of(error))
        return None

    async def _end(self, revision_id: str, status: str, failure: Failure | None) -> None:
        await self._pool.execute(scope.SQL["end"], revision_id, status, failure)


def _document(args: Payload) -> Document:
    concept = args["conceptId"]
    return Document(concept, short_id(concept, args["rowId"], verbatim=True), args["field"])
