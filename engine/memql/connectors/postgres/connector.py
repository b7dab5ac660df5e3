"""The bound `postgres` connector."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Final, TypeAlias

import asyncpg

from memql.connectors.batches import by_halves
from memql.connectors.payloads import as_id, fitter, id_parts
from memql.connectors.postgres.session import Sessions
from memql.connectors.postgres.table import Table
from memql.language.concepts import Concept
from memql.language.values import Payload, decode_json, encode_json, parse_json
from memql.resources.intervals import length
from memql.resources.postgres import PostgresSpec
from memql.store.database import Connection
from memql.store.outbox import action
from memql.sync.contract import (
    Connector,
    ConnectorError,
    Entry,
    Gone,
    NotServed,
    Page,
    Permanent,
    Pushed,
    Record,
    Ref,
    Rejected,
)

Read: TypeAlias = Record | Gone | Rejected

BATCH: Final = 250


class PostgresConnector(Connector):
    """Looks a table's columns up in each transaction, so it follows a migration at once."""

    concurrency = 2

    def __init__(self, spec: PostgresSpec, uri: str, concepts: Mapping[str, Concept]) -> None:
        seconds = length(spec.timeout).total_seconds()
        self.timeout = seconds + 1
        self._sessions = Sessions(uri, seconds)
        self._concepts = concepts
        self._domains = {each.concept: each for each in spec.domains if each.concept in concepts}

    async def close(self) -> None:
        self._sessions.close()

    async def list(self, concept: str, cursor: str | None, since: datetime | None) -> Page:
        async with self._sessions.transaction(readonly=True) as connection:
            table = await self._table(connection, concept)
            since = since if table.domain.changed_at else None
            statement = table.page(bool(cursor), bool(since))
            rows = await connection.fetch(statement, *filter(None, (cursor, since)))
            records = [*_records(table, rows, [_id(row[0]) for row in rows])]
            if len(rows) >= table.domain.page_size:
                return Page(records, encode_json(rows[-1][0]).decode())
            if not since and await connection.fetchval(table.keyless()):
                message = f"{table.domain.table} has rows whose key is null; give each a key"
                records.append(Rejected(concept, None, message, "id"))
            return Page(records, None)

    def can_get(self, concept: str) -> bool:
        return concept in self._domains

    def get_batch(self, concept: str) -> int:
        return BATCH

    async def get(self, refs: Sequence[Ref]) -> Sequence[Read | ConnectorError]:
        answers = await by_halves(refs, self._get)
        return [
            Gone(ref.concept, ref.id) if isinstance(answer, _NotAKey) else answer
            for ref, answer in zip(refs, answers, strict=True)
        ]

    def push_batch(self, concept: str) -> int:
        return BATCH

    async def push(self, entries: Sequence[Entry]) -> Sequence[Pushed | ConnectorError]:
        return await by_halves(entries, self._push)

    async def _table(self, connection: Connection, concept: str) -> Table:
        if concept not in self._domains:
            raise NotServed(f"{concept} has no table; add it under postgres.domains")
        return await Table.describe(connection, self._domains[concept], self._concepts[concept])

    async def _get(self, refs: Sequence[Ref]) -> Sequence[Read]:
        async with self._sessions.transaction(readonly=True) as connection:
            table = await self._table(connection, refs[0].concept)
            asked = encode_json([id_parts(ref.id) if table.key[1:] else [ref.id] for ref in refs])
            try:
                await connection.execute(table.check_keys(), asked.decode())
            except asyncpg.DataError:
                raise _NotAKey from None
            rows = await connection.fetch(table.get(), asked.decode())
        is_mirror = table.concept.data_state == "mirror"
        ids = [_id(row[0]) if is_mirror else refs[row["position"] - 1].id for row in rows]
        found = {record.id: record for record in _records(table, rows, ids)}
        answers = [found.get(ref.id) or Gone(ref.concept, ref.id) for ref in refs]
        return (
            answers
            if is_mirror
            else [_copy(table, *pair) for pair in zip(refs, answers, strict=True)]
        )

    async def _push(self, entries: Sequence[Entry]) -> Sequence[Pushed]:
        async with self._sessions.transaction(readonly=False) as connection:
            table = await self._table(connection, entries[0].concept)

            def deletes(entry: Entry) -> bool:
                return entry.action == "retire" and table.domain.retire == "delete"

            for deleting, group in itertools.groupby(sorted(entries, key=deletes), deletes):
                given = encode_json([_columns(table, entry) for entry in group]).decode()
                await connection.execute(table.delete() if deleting else table.upsert(), given)
        return [Pushed()] * len(entries)


class _NotAKey(Permanent):
    """The id is no value of the key's type, so no row can have it."""


def _id(parts: Sequence[str]) -> str | None:
    return as_id(parts if parts[1:] else parts[0])


def _records(
    table: Table, rows: Sequence[asyncpg.Record], ids: Sequence[str | None]
) -> Sequence[Read]:
    concept, fit = table.concept.id, fitter(table.concept.schema.fields)
    repeats = Counter(ids)
    records: list[Read] = []
    for row, row_id in zip(rows, ids, strict=True):
        payload = fit(dict(zip(table.fields, parse_json(row[1]), strict=True)))
        if not row_id or repeats[row_id] > 1:
            message = f"the key is empty, or not unique in {table.domain.table}; choose another"
            records.append(Rejected(concept, row_id, message, "id"))
        elif row[2]:
            version = payload.get(table.domain.version_field or "")
            records.append(Gone(concept, row_id, version, payload))
        else:
            records.append(Record(concept, row_id, payload))
    return records


def _copy(table: Table, ref: Ref, read: Read) -> Read:
    if not isinstance(read, Record):
        return read
    payload = dict.fromkeys(table.fields) | read.payload
    if table.domain.retire == "delete" and action(ref.known) == "retire":
        # It should not be there at all, so it differs by being live.
        payload |= {"deleted": None, "active": None}
    return Record(ref.concept, ref.id, payload)


def _columns(table: Table, entry: Entry) -> Payload:
    key, payload = table.key[0], decode_json(entry.payload_json)
    if not key.keeps_apart(entry.row_id):
        raise Permanent(
            f"the column {key.name} is an integer, and this row's id is not a plain one"
        )
    row: Payload = {key.name: entry.row_id}
    for field, column in table.fields.items():
        value = payload.get(field)
        # An empty string is how a time is cleared.
        row[column.name] = None if value == "" and column.category == "D" else value
    return row
