"""Approvals as the owner of a subject uses them: ask, wait, check before acting, and close."""

import hashlib
from collections.abc import Callable
from datetime import timedelta
from typing import Final

from memql.approvals.decisions import Decisions, topic
from memql.approvals.subjects import Approval, Subject, Terms
from memql.errors import Forbidden, Invalid, NotFound
from memql.language.actors import Actor
from memql.language.values import Payload, Value, text
from memql.store import events
from memql.store.database import Connection
from memql.store.reads import Reads
from memql.store.sql import statements
from memql.store.store import Store
from memql.workflows.ports import Executor

SQL = statements(__file__)
AWAIT: Final = "approvalsAwait"
"""The executor of `platform.awaitApproval`, which a scope serves with `Approvals.operation`."""
POLL_SECONDS: Final = 5
KEPT: Final = timedelta(days=90)
"""After it was closed. The audit trail keeps the decision for longer."""


class Approvals:
    def __init__(self, store: Store, reads: Reads) -> None:
        self._store = store
        self._pool = store.db.pool
        decisions = Decisions(store, reads)
        self.builtins = {
            "approvalsList": decisions.list,
            "approvalsShow": decisions.show,
            "approvalsApprove": decisions.approve,
            "approvalsReject": decisions.reject,
        }

    async def ask(self, subject: Subject, terms: Terms) -> Approval:
        """Asking again under the same name finds the first request, whose terms stand."""
        key = subject.kind, subject.id, subject.digest, terms.name
        approval_id = hashlib.sha256(text(list(key)).encode()).hexdigest()[:16]
        async with self._store.db.transaction() as connection:
            requested = await connection.fetchval(
                SQL["ask"],
                *(approval_id, *key, subject.canonical, subject.summary),
                *(*(subject.row or (None, None)), subject.domains, subject.is_private),
                *(subject.requested_by, terms.roles, terms.users, terms.allow_requester),
            )
            if requested:
                name, program = f"approval.{subject.kind}.requested", self._store.program
                await events.announce(connection, program, name, requested, subject.requested_by)
        if requested:
            self._store.hints.send(events.TOPIC)
        return await self._find(approval_id)

    def operation(self, subject: Callable[[], Subject]) -> Executor:
        """`platform.awaitApproval` for one replay. It raises `Pending` until a person decides."""
        asked: dict[str, Terms] = {}

        async def await_approval(args: Payload, actor: Actor) -> Value:
            about = subject()
            terms = Terms.of(args, about.requested_by)
            # Otherwise the first person's word would pass for the second's.
            if asked.setdefault(terms.name, terms) != terms:
                message = f"its recipe asks twice for {terms.name!r}, on other terms"
                raise Invalid("approval_name_reused", f"{message}; give each a name of its own")
            approval = await self.ask(about, terms)
            approval.require()
            return {"id": approval.id, "decidedBy": approval.decided_by, "note": approval.note}

        return await_approval

    async def wait(self, approval_id: str) -> Approval:
        """Blocks until it is no longer pending, on any replica."""
        with self._store.hints.watch(topic(approval_id)) as changed:
            while (approval := await self._find(approval_id)).status == "pending":
                await changed.wait(POLL_SECONDS)
        return approval

    async def require(self, subject: Subject) -> list[Approval]:
        """The gate before each act: this content was put to someone, and all who were asked agree.

        It hashes the content anew, so pass what is about to be acted on.
        """
        rows = await self._pool.fetch(SQL["of_subject"], subject.kind, subject.id, subject.digest)
        if not rows:
            message = f"nobody has approved this {subject.kind}; its recipe must call awaitApproval"
            raise Forbidden("approval_required", f"{message} first")
        approvals = [Approval(*row) for row in rows]
        for approval in approvals:
            approval.require()
        return approvals

    async def close(self, kind: str, subject: str, connection: Connection | None = None) -> None:
        """The subject is finished: what is pending is withdrawn, and nothing can be used again."""
        await (connection or self._pool).execute(SQL["close"], kind, subject, KEPT)

    async def _find(self, approval_id: str) -> Approval:
        row = await self._pool.fetchrow(SQL["find"], approval_id)
        if row is None:
            raise NotFound("approval_unknown", "no approval has that id")
        return Approval(*row)
