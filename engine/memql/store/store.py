"""The store as the rest of the engine uses it."""

import contextlib
import uuid
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from memql.errors import Invalid, MirrorWriteRefused
from memql.language.actors import Actor, system_actor
from memql.language.concepts import Concept
from memql.language.constructs import Automation, Mutation
from memql.language.program import Program
from memql.language.scope import Ambient, Scope
from memql.language.values import Payload, Row, Value
from memql.store.authorization import admit_call
from memql.store.batch import BeforeWrite
from memql.store.database import Database
from memql.store.fences import ProgramReplaced
from memql.store.hints import Hints
from memql.store.mutations import engine_write, mutation_write, onto_existing, raw_write
from memql.store.programs import Programs, ProgramSource
from memql.store.relations import relation
from memql.store.writer import Transaction, Writer
from memql.store.writes import Checkpoint, Write

T = TypeVar("T")

AUDIT = "v1:platform:auditEvent"


class Store:
    before_write: BeforeWrite
    """Set by the interpreter, which is built on the store and so cannot be handed to it."""

    def __init__(
        self, db: Database, compile_source: Callable[[ProgramSource], Program], ambient: Ambient
    ) -> None:
        self.db = db
        self.ambient = replace(ambient, hidden_fields=self._hidden_fields)
        self.hints = Hints(db)
        self.programs = Programs(db, self.hints, compile_source)
        self.writer = Writer(db, self.programs, self.hints, self._run_before_write)

    @property
    def program(self) -> Program:
        return self.programs.current.program

    def concept(self, concept_id: str) -> Concept:
        return self.program.concept(concept_id)

    async def mutate(
        self,
        mutation: Mutation,
        args: Payload,
        actor: Actor,
        *,
        cause: Value = None,
        checkpoint: Checkpoint | None = None,
    ) -> Row:
        admit_call(mutation, actor)
        mutation.args.validate(args)
        write = mutation_write(mutation, Scope(args, actor, self.ambient), actor)
        write.cause, write.checkpoint = cause, checkpoint
        return await self._append(write)

    async def put(self, concept_id: str, row_id: str, payload: Payload, actor: Actor) -> Row:
        """A raw insert."""
        return await self._append(raw_write(concept_id, row_id, payload, actor))

    async def record(self, concept_id: str, row_id: str, payload: Payload, actor: Actor) -> None:
        """Merges the engine's own bookkeeping into a row. It appends nothing if that is no news."""
        await self.write(engine_write(concept_id, row_id, payload, actor))

    async def write(self, write: Write) -> Row | None:
        try:
            return await self.writer.submit(write)
        except MirrorWriteRefused as refusal:
            detail = {**refusal.details, "via": write.provenance}
            await self.audit(refusal.code, write.actor, write.concept, write.id, detail)
            raise

    async def transact(self, work: Callable[[Transaction], Awaitable[T]]) -> T:
        """Commits row writes together with other statements, under the program in force."""
        while True:
            with contextlib.suppress(ProgramReplaced):
                async with self.writer.transaction(None) as transaction:
                    return await work(transaction)

    async def audit(
        self, action: str, actor: Actor, concept_id: str, row_id: str, detail: Payload
    ) -> None:
        await self.write(audit_write(action, actor, concept_id, row_id, detail))

    async def _append(self, write: Write) -> Row:
        try:
            row = await self.write(onto_existing(write) if ":" in write.id else write)
        except Invalid as error:
            if not (":" in write.id and error.code == "id_invalid" and await self._syncs(write.id)):
                raise
            row = await self.write(write)
        assert row is not None
        return row

    async def _syncs(self, row_id: str) -> bool:
        """Whether a synced row has this id, which our own rows about that one may share."""
        synced = (c for c in self.program.concepts.values() if c.connectors)
        found = " OR ".join(f"EXISTS (SELECT FROM {relation(c.id)} WHERE id = $1)" for c in synced)
        return bool(found and await self.db.pool.fetchval(f"SELECT {found}", row_id))

    def _hidden_fields(self, concept_id: str) -> Sequence[str]:
        concept = self.program.concepts.get(concept_id)
        return concept.hidden_fields if concept else ()

    async def _run_before_write(
        self, automations: Sequence[Automation], row: Row, actor: Actor
    ) -> None:
        await self.before_write(automations, row, actor)


def audit_write(action: str, actor: Actor, concept_id: str, row_id: str, detail: Payload) -> Write:
    event = {
        "action": action,
        "actorId": actor.user_id,
        "actorRole": actor.role,
        "conceptId": concept_id,
        # A refused id may be anything, and must not keep its own refusal off the record.
        "rowId": row_id[:256].encode(errors="replace").decode().replace("\0", "?"),
        "detail": detail,
    }
    return engine_write(AUDIT, uuid.uuid4().hex, event, system_actor("audit"))
