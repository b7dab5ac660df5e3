"""Runs the whole sync runtime over a connector that a benchmark supplies."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping, Sequence
from typing import Any

from memql.language.concepts import Concept
from memql.resources.connector import ConnectorSpec
from memql.runtime.engine import Engine
from memql.sync.contract import Connector, ConnectorType, Domain
from memql.sync.service import Sync

CONNECTORS = {"erp": {"type": "bench"}}


class InProcess(ConnectorType, Connector):
    def domains(self, spec: ConnectorSpec, concepts: Mapping[str, Concept]) -> Sequence[Domain]:
        return [Domain(concept, "updatedAt") for concept in concepts]

    def bind(self, *_: object, **__: object) -> Connector:
        return self


@contextlib.asynccontextmanager
async def background(work: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    async with asyncio.TaskGroup() as tasks:
        task = tasks.create_task(work)
        yield
        task.cancel()


def draining(engine: Engine, kind: ConnectorType) -> contextlib.AbstractAsyncContextManager[None]:
    return background(Sync(engine.store, engine.leases, lambda _: kind).drain("erp", dict))


async def until(condition: Callable[[], Awaitable[object]]) -> None:
    async with asyncio.timeout(1800):
        while not await condition():
            await asyncio.sleep(0.01)
