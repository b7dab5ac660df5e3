"""A store and its reads, without the rest of an engine."""

import asyncio
from dataclasses import dataclass

from memql.language.actors import Actor, system_actor
from memql.language.scope import Ambient
from memql.language.values import decode_json
from memql.runtime.admission import compile_source
from memql.store import indexes
from memql.store.programs import ProgramSource, activate
from memql.store.reads import Reads
from memql.store.relations import relation
from memql.store.store import Store
from memql.store.writes import Change, Write

OWNER = Actor("boss", "owner")
SYSTEM = system_actor("test")


@dataclass
class Library:
    """Concepts and queries are named without their domain, `t`."""

    store: Store
    reads: Reads

    @classmethod
    async def open(cls, db, text, connectors=None):
        store = Store(db, compile_source, Ambient())
        library = cls(store, Reads(store))
        await library.apply(text, connectors)
        return library

    async def apply(self, text, connectors=None):
        source = ProgramSource({"t": {"queries.memql": text}}, connectors or {})
        await activate(self.store.db, source, compile_source(source))
        await self.store.programs.refresh()

    async def build_indexes(self):
        assert await indexes.reconcile(self.store.db, self.store.program)

    async def write(self, concept, rows, actor=SYSTEM, retired=False):
        """Replaces each row's payload through the write path, and gives the written rows."""

        def write(row_id, payload):
            change = Change(payload, retired=retired)
            return Write(_id(concept), row_id, actor, lambda *_: change, {"kind": "test"})

        return await asyncio.gather(*(self.store.write(write(*row)) for row in rows.items()))

    async def load(self, concept, rows):
        """Replaces every row, unvalidated: it is what an earlier schema may have left behind."""
        table, pool = relation(_id(concept)), self.store.db.pool
        await pool.execute(f"DELETE FROM {table}")
        await pool.execute(
            f"""INSERT INTO {table} SELECT 1, 1, '2026-03-01T12:00:00Z'::timestamptz
                + (n % 7) * interval '0.25 s', false, $1, key, 'u' || n % 3,
                '{{"kind": "test"}}', value
            FROM jsonb_each($2) WITH ORDINALITY AS given(key, value, n)""",
            _id(concept),
            rows,
        )

    def query(self, name):
        return self.store.program.queries[f"t.{name}"]

    async def page(self, name, actor=OWNER, cursor=None, **args):
        page = await self.reads.page(self.query(name), args, actor, cursor)
        return decode_json(page.result), page.cursor

    async def pages(self, name, actor=OWNER, cursor=None, **args):
        pages = []
        while not pages or cursor:
            result, cursor = await self.page(name, actor, cursor, **args)
            pages.append(result)
            assert len(pages) < 1000, "the cursor goes round in circles"
        return pages

    async def ids(self, name, actor=OWNER, **args):
        return [row["id"] for page in await self.pages(name, actor, **args) for row in page]

    async def value(self, name, actor=OWNER, **args):
        return await self.reads.value(self.query(name), args, actor)

    async def row(self, concept, row_id, actor=OWNER):
        return decode_json(await self.reads.row(_id(concept), row_id, actor))

    async def history(self, concept, row_id, actor=OWNER, cursor=None):
        page = await self.reads.history(_id(concept), row_id, actor, cursor)
        return decode_json(page.result), page.cursor


def _id(concept):
    return concept if ":" in concept else f"v1:t:{concept}"


async def run_property(test):
    """Hypothesis is synchronous, so it runs in a thread, with a way to wait for this loop."""
    loop = asyncio.get_running_loop()
    await asyncio.to_thread(
        test, lambda work: asyncio.run_coroutine_threadsafe(work, loop).result()
    )
