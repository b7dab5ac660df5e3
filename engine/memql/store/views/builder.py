"""Keeps the database's views in step with the program. It locks nothing that a write needs."""

import asyncio
import contextlib
import hashlib
import logging
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Final, NamedTuple

from asyncpg import DependentObjectsStillExistError, LockNotAvailableError, PostgresError

from memql.language.concepts import Concept
from memql.resources.views import viewed
from memql.store import replicas
from memql.store.database import Connection, Database, is_outage
from memql.store.programs import Loaded
from memql.store.relations import relation
from memql.store.sql import identifier, literal, statements
from memql.store.store import Store
from memql.store.views import gates, reader
from memql.store.views.columns import Column, columns
from memql.store.views.gates import Problem

SQL = statements(__file__)
MARK: Final = "Managed by MemQL."
"""Starts the comment of each schema and view of ours. Any other is left alone."""
RECHECK_SECONDS: Final = 5
RETRY_SECONDS: Final = 1
WAIT_SECONDS: Final = (0.25, 1, 4, 15)
"""How long each try waits for a view's readers to finish. New ones queue behind it meanwhile."""
log = logging.getLogger(__name__)


class Name(NamedTuple):
    schema: str
    view: str

    def __str__(self) -> str:
        return f"{self.schema}.{self.view}"

    @property
    def sql(self) -> str:
        return f"{identifier(self.schema)}.{identifier(self.view)}"


@dataclass(frozen=True)
class _View:
    concept: Concept
    columns: Mapping[str, Column]

    @cached_property
    def comment(self) -> str:
        digest = hashlib.sha256(repr((SQL["create"], self.columns)).encode()).hexdigest()[:16]
        return f"{MARK} The live rows of {self.concept.id} ({digest})."


class _Obstacle(Exception):
    def __init__(self, reason: str, message: str) -> None:
        self.problem = Problem(reason, message)


async def maintain(store: Store) -> None:
    builder, loaded = Builder(store.db), await store.programs.after(None)
    told: set[Problem] = set()
    while True:
        if await builder.reconcile(loaded):
            store.hints.send(replicas.TOPIC)  # which the operator watches
        problems = {state.problem for state in await gates.states(store.db) if state.problem}
        for problem in problems - told:
            log.warning("views: %s", problem.message)
        told = problems
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(RETRY_SECONDS if builder.is_waiting else RECHECK_SECONDS):
                loaded = await store.programs.after(loaded)


class Builder:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._loaded: Loaded | None = None
        self._wanted: dict[Name, _View] = {}
        self._held_up: dict[Name, tuple[int, set[str]]] = {}
        """How many tries have timed out, and the transactions that outlasted the last."""

    @property
    def is_waiting(self) -> bool:
        return bool(self._held_up)

    async def reconcile(self, loaded: Loaded) -> bool:
        """One try at each view that is out of date. Says whether any view's state changed."""
        if loaded is not self._loaded:
            concepts = viewed(loaded.source.domains, loaded.program)
            self._wanted = {Name(c.domain, c.name): _View(c, columns(c)) for c in concepts}
            self._loaded = loaded
        role = await (reader.ensure if self._wanted else reader.find)(self._db)
        found = await self._db.pool.fetch(SQL["existing"], MARK, role.oid)
        existing = {Name(schema, view): (comment, fits) for schema, view, comment, fits in found}
        self._held_up = {name: held for name, held in self._held_up.items() if name in existing}

        for name in existing.keys() - self._wanted.keys():
            with contextlib.suppress(_Obstacle):  # its gate has already closed
                await self._drop(name)
        is_news = False
        for name, view in self._wanted.items():
            comment, is_granted = existing.get(name, (None, False))
            try:
                if comment != view.comment:
                    await self._build(name, view, role)
                elif role.oid and not is_granted:
                    async with self._changing(name) as connection:
                        await _grant(connection, name, role)
                self._held_up.pop(name, None)  # the edit may have been taken back
                problem = None if role.oid else _no_role(role)
            except _Obstacle as obstacle:
                problem = obstacle.problem
            digest = loaded.source.digest_of(name.schema)
            is_news |= await gates.record(self._db, view.concept.id, digest, problem)
        return is_news

    async def _build(self, name: Name, view: _View, role: reader.Reader) -> None:
        async with self._changing(name) as connection:
            await _claim(connection, name)
            before = {row[0]: row[1] for row in await connection.fetch(SQL["columns"], name.sql)}
            wanted = view.columns
            # Replacing keeps what others have built on the view, but can only append columns.
            if not before.items() <= {(key, column.type) for key, column in wanted.items()}:
                await connection.execute(SQL["drop"].format(view=name.sql))
                before = {}
            selected = (f"{wanted[key].sql} AS {identifier(key)}" for key in {**before, **wanted})
            await connection.execute(
                SQL["create"].format(
                    view=name.sql,
                    columns=", ".join(selected),
                    relation=relation(view.concept.id),
                    concept=literal(view.concept.id),
                    comment=literal(view.comment),
                )
            )
            if role.oid:
                await _grant(connection, name, role)

    async def _drop(self, name: Name) -> None:
        async with self._changing(name) as connection:
            await connection.execute(SQL["drop"].format(view=name.sql))
            if await connection.fetchval(SQL["is_empty"], name.schema, MARK):
                await connection.execute(SQL["drop_schema"].format(schema=identifier(name.schema)))

    @contextlib.asynccontextmanager
    async def _changing(self, name: Name) -> AsyncIterator[Connection]:
        """A transaction for one view, so that it cannot deadlock with a reader of several."""
        tries, outlasters = self._held_up.get(name, (0, set()))
        # Queueing again behind a transaction that is known to be long would only stall the others.
        if outlasters and outlasters & await self._readers(name):
            raise _in_use(name)
        self._held_up.pop(name, None)
        wait = WAIT_SECONDS[min(tries, len(WAIT_SECONDS) - 1)]
        try:
            async with self._db.transaction() as connection:
                await connection.execute(SQL["lock"], f"{wait}s")
                yield connection
        except LockNotAvailableError:
            self._held_up[name] = tries + 1, await self._readers(name)
            raise _in_use(name) from None
        except DependentObjectsStillExistError as error:
            fix = "drop that, and create it again once the view has changed"
            cause = f"{name} cannot change, as {error.as_dict().get('detail')}"
            raise _Obstacle("ViewHasDependents", f"{cause}; {fix}") from None
        except PostgresError as error:
            if is_outage(error):
                raise
            raise _Obstacle("ViewFailed", f"PostgreSQL refuses {name}: {error.args[0]}") from None

    async def _readers(self, name: Name) -> set[str]:
        return {row[0] for row in await self._db.pool.fetch(SQL["readers"], name.sql)}


async def _claim(connection: Connection, name: Name) -> None:
    [(has_schema, is_ours, is_free)] = await connection.fetch(SQL["claim"], *name, MARK)
    if not has_schema:
        schema = identifier(name.schema)
        await connection.execute(SQL["create_schema"].format(schema=schema, mark=literal(MARK)))
    elif not (is_ours and is_free):
        taken = f"the relation {name}" if is_ours else f"the schema {name.schema}"
        message = f"{taken} exists and is not MemQL's; rename it, or set another spec.domain"
        raise _Obstacle("NameTaken", message)


async def _grant(connection: Connection, name: Name, role: reader.Reader) -> None:
    """A restored copy comes with the grants of the database that it was dumped from."""
    names = {"schema": identifier(name.schema), "view": name.sql}
    for (stranger,) in await connection.fetch(SQL["other_readers"], name.sql, role.oid):
        await connection.execute(SQL["revoke"].format(role=identifier(stranger), **names))
    await connection.execute(SQL["grant"].format(role=identifier(role.name), **names))


def _in_use(name: Name) -> _Obstacle:
    return _Obstacle(
        "ViewInUse", f"{name} will change when the transactions that read it have ended"
    )


def _no_role(role: reader.Reader) -> Problem:
    return Problem(
        "ReaderRoleMissing",
        "the database's user may not create roles; give it CREATEROLE, or have an administrator "
        f"run: CREATE ROLE {role.name} LOGIN PASSWORD '...'",
    )
