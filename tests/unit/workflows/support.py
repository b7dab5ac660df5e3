"""Workflows on a real store, with an outside world that a test can watch and hold still."""

import asyncio
import contextlib
import secrets
from collections import defaultdict
from dataclasses import dataclass

import pytest

from memql.coordination.leases import Leases
from memql.coordination.services import supervise
from memql.errors import MemqlError, Unavailable
from memql.language.actors import Actor
from memql.language.scope import Ambient
from memql.runtime.admission import compile_source
from memql.store.database import Database
from memql.store.reads import Reads
from memql.store.store import Store
from memql.workflows.service import Workflows
from tests.harness import eventually, install

OWNER = Actor("owner", "owner")
ADA = Actor("ada", "writer")
BOB = Actor("bob", "writer")

COMMON = """
use platform.builtins.{ claimCooldown }

concept mark {
  note any
}

mutation mark mark {
  args {
    id   any!
    note any
  }
  insert {
    id: args.id
    note: args.note
  }
}

query mark marks {
  sort "row.id", "asc"
}

query mark markCount {
  count
}

logic fail {
  return error("it broke")
}

@sideEffect("write")
capability integration.test.touch {
  args {
    what any!
  }
}

action touch {
  args {
    what any!
  }
  capability integration.test.touch(what: args.what)
}
"""


@contextlib.contextmanager
def raises(code):
    with pytest.raises(MemqlError) as caught:
        yield caught
    assert caught.value.code == code, caught.value


class World:
    """Behind `action touch(what:)`. A name that starts with `gate` waits until it is opened."""

    def __init__(self):
        self.touched = []
        self.operations = []
        self.waiting = []
        self.broken = set()
        self.gates = defaultdict(asyncio.Event)

    async def perform(self, capability, arguments, *, operation, actor, surface):
        what = arguments["what"]
        self.touched.append(what)
        self.operations.append(operation)
        if str(what).startswith("gate"):
            self.waiting.append(what)
            try:
                await self.gates[what].wait()
            finally:
                self.waiting.remove(what)
        if what in self.broken:
            raise Unavailable("world_broken", f"{what} is broken")
        return {"ok": True, "result": what}

    async def waits_at(self, *gates):
        await eventually(lambda: sorted(self.waiting) == sorted(gates))

    def open(self, *gates):
        for gate in gates:
            self.gates[gate].set()


@dataclass
class Replica:
    store: Store
    workflows: Workflows
    stack: contextlib.AsyncExitStack

    @classmethod
    async def start(cls, stack, url, world, roles):
        db = await Database.connect(url)
        stack.push_async_callback(db.close)
        store = Store(db, compile_source, Ambient(secrets={"token": "hunter2"}))
        await store.programs.refresh()
        leases = Leases(db, store.hints, secrets.token_hex(4))
        workflows = Workflows(store, Reads(store), leases, {}, world.perform)
        for service in (store.hints.run, store.programs.follow, lambda: workflows.serve(roles)):
            stack.push_async_callback(_end, asyncio.create_task(supervise("test", service)))
        known = "SELECT true FROM memql.runners WHERE name = $1"
        await eventually(lambda: db.pool.fetchval(known, leases.holder))
        return cls(store, workflows, stack)

    async def stop(self):
        await self.stack.aclose()

    async def apply(self, text):
        await install(self.store.db, COMMON + text)
        await self.store.programs.refresh()

    async def run(self, name, actor=OWNER, /, **args):
        kind = "logic" if f"t.{name}" in self.store.program.logic else "automation"
        return await self.workflows.call(kind, f"t.{name}", args, actor)

    def begin(self, name, actor=OWNER, /, **args):
        """A task that gives the run's value, or the code of its error."""

        async def outcome():
            try:
                return await self.run(name, actor, **args)
            except MemqlError as error:
                return error.code

        return asyncio.create_task(outcome())

    async def builtin(self, name, actor=OWNER, /, **args):
        return await self.workflows.call("builtin", f"platform.{name}", args, actor)

    async def mutate(self, name, actor=OWNER, /, **args):
        return await self.store.mutate(self.store.program.mutations[f"t.{name}"], args, actor)

    async def runs(self, name=None, **filters):
        """Oldest first."""
        return (await self.builtin("listRuns", name=name, limit=1000, **filters))[::-1]

    async def show(self, run, actor=OWNER):
        return await self.builtin("showRun", actor, runId=run["id"])

    async def outcomes(self, name):
        return [run.get("error", {}).get("code", run["status"]) for run in await self.runs(name)]

    async def written(self):
        """The id of every version of every mark, in the order of their writing."""
        rows = await self.store.db.pool.fetch(
            "SELECT id FROM memql.versions WHERE concept = 'v1:t:mark' ORDER BY created_at, id"
        )
        return [row["id"] for row in rows]

    async def note(self, mark):
        return await self.store.db.pool.fetchval(
            "SELECT payload -> 'note' FROM memql.rows WHERE concept = 'v1:t:mark' AND id = $1", mark
        )

    async def settle(self):
        await eventually(
            lambda: self.store.db.pool.fetchval(
                "SELECT NOT EXISTS (SELECT FROM memql.events) "
                "AND NOT EXISTS (SELECT FROM memql.runs WHERE finished_at IS NULL)"
            )
        )


async def _end(task):
    task.cancel()
    await asyncio.wait([task])
