"""The poll: opens a run for each branch and pull request whose head has moved.

A run opens before its head is recorded, and opening is idempotent, so a crash loses nothing.
"""

import asyncio
import contextlib
from collections.abc import Mapping
from functools import partial
from typing import Final, Literal, TypeAlias

import prometheus_client

from memql.errors import MemqlError, NotFound, Unavailable
from memql.pipelines.credentials import SecretLookup
from memql.pipelines.github.pulls import Pull, supersede
from memql.pipelines.records import Run, Trigger
from memql.pipelines.runs import DECLARED_TOPIC, Runs
from memql.pipelines.source.access import github_of, repository_of
from memql.resources.pipeline_source import Source
from memql.store.sql import statements

SQL = statements(__file__)
BY: Final = "poll"
AT_ONCE: Final = 8
IDLE_SECONDS: Final = 60
POLLS: Final = prometheus_client.Counter(
    "memql_pipeline_polls_total",
    "Looks at a Pipeline's repository.",
    ["pipeline", "outcome"],
)

Kind: TypeAlias = Literal["branch", "pulls"]


class Poller:
    def __init__(self, runs: Runs, secrets: SecretLookup, allow_local: bool) -> None:
        self._runs = runs
        self._pool = runs.db.pool
        self._secrets = secrets
        self._allow_local = allow_local
        self._turns = asyncio.Semaphore(AT_ONCE)
        self._looks: dict[str, asyncio.Task[None]] = {}
        """So that the polls of a repository that hangs do not pile up."""

    async def is_needed(self) -> bool:
        return bool(await self._pool.fetchval(SQL["is_needed"]))

    async def record_new_sources(self) -> None:
        """Takes each first look without waiting for a poll, since no commit before it runs."""

        async def first_look(name: str, source: Source) -> None:
            for part in (self._branch, self._pulls):
                with contextlib.suppress(MemqlError):  # the poll will tell of it
                    async with self._turns:
                        await part(name, source, only_if_new=True)

        known: dict[str, Source] = {}
        with self._runs.hints.watch(DECLARED_TOPIC) as news:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    before, known = known, await self._sources()
                    for name, source in known.items():
                        if before.get(name) != source:
                            tasks.create_task(first_look(name, source))
                    await news.wait(IDLE_SECONDS)

    async def poll(self) -> list[str]:
        """Gives the runs that it opened. A repository that fails holds up no other."""
        opened: list[Run] = []
        failures: dict[str, MemqlError] = {}

        async def look(name: str, source: Source) -> None:
            for part in (self._branch, self._pulls):
                try:
                    async with self._turns:
                        opened.extend(await part(name, source))
                except MemqlError as error:
                    failures.setdefault(name, error)
            POLLS.labels(name, "failed" if name in failures else "succeeded").inc()

        sources = await self._sources()
        going = {name: task for name, task in self._looks.items() if not task.done()}
        started = {
            name: asyncio.create_task(look(name, source))
            for name, source in sources.items()
            if name not in going
        }
        self._looks = going | started
        await asyncio.gather(*started.values())
        if failures:
            causes = "; ".join(f"{name}: {error}" for name, error in sorted(failures.items()))
            raise Unavailable("pipeline_poll_failed", causes)
        return [str(run.id) for run in opened]

    async def _sources(self) -> dict[str, Source]:
        specs = await self._runs.specs()
        return {name: s.source for name, s in specs.items() if s.source and s.source.poll}

    async def _branch(self, name: str, source: Source, *, only_if_new: bool = False) -> list[Run]:
        place = f"{source.url} {source.branch or ''}"
        seen = await self._seen(name, "branch", place)
        if only_if_new and seen is not None:
            return []
        record = partial(self._pool.execute, SQL["record"], name, "branch", place, seen is None)
        repository = await repository_of(source, self._secrets, self._allow_local)
        try:
            head = await repository.head(source.branch)
        except NotFound:  # so that the push which creates it runs
            await record({})
            raise
        opened = []
        if seen is not None and seen.get(head.branch) != head.sha:
            run, is_new = await self._runs.open(name, Trigger(sha=head.sha, branch=head.branch), BY)
            opened += [run] * is_new
        await record({head.branch: head.sha})
        return opened

    async def _pulls(self, name: str, source: Source, *, only_if_new: bool = False) -> list[Run]:
        """Git alone cannot tell which are open, or which come from a fork."""
        github = github_of(source, self._secrets)
        if github is None:
            return []
        place, opened = str(github.url("pulls")), []
        seen = await self._seen(name, "pulls", place)
        if only_if_new and seen is not None:
            return []
        pages = github.pages(list[Pull], "pulls", state="open")
        pulls = {str(pull.number): pull async for page in pages for pull in page}
        for number, pull in pulls.items():
            if seen is not None and seen.get(number) != pull.head.sha:
                run, is_new = await self._runs.open(name, pull.trigger, BY)
                await supersede(self._runs, run, pull, seen.get(number))
                opened += [run] * is_new
        heads = {number: pull.head.sha for number, pull in pulls.items()}
        await self._pool.execute(SQL["record"], name, "pulls", place, seen is None, heads)
        return opened

    async def _seen(self, name: str, kind: Kind, place: str) -> Mapping[str, str] | None:
        """None before the first look, which only records."""
        seen: Mapping[str, str] | None = await self._pool.fetchval(SQL["seen"], name, kind, place)
        return seen
