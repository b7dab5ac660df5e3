"""The statements for one domain's table, written once its columns' types are known."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final, Self

from memql.language.concepts import Concept
from memql.language.diagnostics import suggest
from memql.resources.postgres import PostgresDomain
from memql.store.database import Connection
from memql.store.sql import identifier, statements
from memql.sync.contract import ConnectorError

SQL: Final = statements(__file__)
NUMERIC: Final = "N"
TIMESTAMP: Final = "timestamp without time zone"

_INTEGER: Final = re.compile(r"0|-?[1-9][0-9]*")


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    type: str
    """As PostgreSQL itself quotes it, and with no length, which would cut a value short."""
    category: str

    def __str__(self) -> str:
        return identifier(self.name)

    @property
    def declared(self) -> str:
        # Read as a plain timestamp, a value would lose its offset without being converted.
        return f"{self} {'timestamptz' if self.type == TIMESTAMP else self.type}"

    def keeps_apart(self, row_id: str) -> bool:
        """Whether the id stays its own here. As integers, 7 and 007 would be one row."""
        integer = self.type in ("smallint", "integer", "bigint")
        return not integer or bool(_INTEGER.fullmatch(row_id))


class Table:
    def __init__(self, domain: PostgresDomain, concept: Concept, found: Sequence[Column]) -> None:
        self.domain, self.concept = domain, concept
        self._name = _quoted(domain.table)
        self._found = {column.name: column for column in found}
        self.key = [self._column(name) for name in domain.key]
        self.fields = {
            field: self._column(name)
            for field, name in domain.columns(concept.schema.fields).items()
        }
        self._key = ", ".join(f"t.{column}" for column in self.key)

    @classmethod
    async def describe(
        cls, connection: Connection, domain: PostgresDomain, concept: Concept
    ) -> Self:
        rows = await connection.fetch(SQL["columns"], _quoted(domain.table))
        if not rows:
            raise ConnectorError(
                f"the database has no table or view {domain.table}; create it, or fix the "
                "domain's table (names are case-sensitive)"
            )
        return cls(domain, concept, [Column(*row) for row in rows])

    def page(self, continued: bool, changed: bool) -> str:
        """Takes the last key, as a JSON list, if `continued`; and then the time, if `changed`."""
        conditions = ["true"]
        if continued:
            conditions.append(f"({self._key}) > ({self._key_from('$1::text::jsonb')})")
        if changed and self.domain.changed_at:
            column, since = self._column(self.domain.changed_at), f"${1 + continued}::timestamptz"
            if column.category != "D":
                raise ConnectorError(f"the column {column.name} is not a time; fix changedAt")
            conditions.append(f"t.{column} >= {since}{'::date' if column.type == 'date' else ''}")
        return self._read("page", conditions=" AND ".join(conditions), size=self.domain.page_size)

    def keyless(self) -> str:
        return self._read("keyless")

    def check_keys(self) -> str:
        return self._read("check_keys", asked=self._key_from("asked.parts"))

    def get(self) -> str:
        return self._read("get", asked=self._key_from("asked.parts"))

    def upsert(self) -> str:
        def listed(prefix: str) -> str:
            return ", ".join(f"{prefix}{column}" for column in self.fields.values())

        new, columns = f"ROW({listed('excluded.')})", [*self.key, *self.fields.values()]
        update = f"UPDATE SET ({listed('')}) = {new} WHERE ROW({listed('t.')})::text <> {new}::text"
        return SQL["upsert"].format(
            table=self._name,
            key=self.key[0],
            columns=", ".join(map(str, columns)),
            declared=", ".join(column.declared for column in columns),
            on_conflict=update if self.fields else "NOTHING",
        )

    def delete(self) -> str:
        key = self.key[0]
        return SQL["delete"].format(table=self._name, key=key, declared=key.declared)

    def _read(self, statement: str, **more: object) -> str:
        """Each row is its key as text, its fields in order as JSON, and whether it is gone."""
        parts = ", ".join(f"t.{column}::text" for column in self.key)
        values = ", ".join(f"to_json({self._value(field)})" for field in self.fields)
        mark = f"t.{self._column(self.domain.gone)}::text" if self.domain.gone else "NULL"
        row = (
            f"ARRAY[{parts}], to_json(ARRAY[{values}]::json[])::text, "
            f"coalesce({mark} NOT IN ('false', '0'), false)"
        )
        return SQL[statement].format(row=row, table=self._name, key=self._key, **more)

    def _value(self, field: str) -> str:
        column, wanted = self.fields[field], self.concept.schema.fields[field].type.name
        if wanted == "datetime" and column.type in (TIMESTAMP, "date"):
            return f"t.{column}::timestamptz"
        if wanted == "string" and column.category == NUMERIC:
            return f"t.{column}::text"
        return f"t.{column}"

    def _key_from(self, parts: str) -> str:
        return ", ".join(f"({parts} ->> {n})::{column.type}" for n, column in enumerate(self.key))

    def _column(self, name: str) -> Column:
        if name not in self._found:
            fix = suggest(name, self._found) or f"; use one of {', '.join(self._found)}"
            raise ConnectorError(f"{self.domain.table} has no column {name}{fix}")
        return self._found[name]


def _quoted(table: str) -> str:
    return ".".join(map(identifier, table.split(".", 1)))
