"""A step's output: masked, stored in chunks as it comes, and read back from any point."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Final
from uuid import UUID

from memql.effects.masks import forms
from memql.pipelines.intents import Intent
from memql.pipelines.runs import Runs
from memql.pipelines.steps import Outcome
from memql.store.database import Database
from memql.store.sql import statements

SQL = statements(__file__)
MASK: Final = b"***"
SHORTEST_SECRET: Final = 4
"""Masking a shorter one would give it away, and spoil the rest."""
LONGEST_LINE: Final = 64 << 10
MAX_BYTES: Final = 16 << 20
CAPPED: Final = f"\n[memql] the log stops here, at {MAX_BYTES >> 20} MiB; the step goes on\n"
PAGE_BYTES: Final = 512 << 10


class StepLog:
    def __init__(self, runs: Runs, intent: Intent, secrets: Iterable[str]) -> None:
        self.cursor = intent.log_cursor
        """As it was given with the last output that is stored, so an adopted step goes on there."""
        self.is_full = False
        self._runs = runs
        self._run, self._key = intent.run, intent.step.key
        # By line, since output is stored by lines.
        lines = (line.strip() for secret in secrets for line in (*secret.splitlines(), secret))
        hidden = {form.encode() for line in lines for form in forms(line) if "\n" not in form}
        self._secrets = [form for form in hidden if len(form) >= SHORTEST_SECRET]
        self._longest = max(map(len, self._secrets), default=0)

    def whole_part(self, output: bytes) -> int:
        """How much of it can be stored while more may follow: no secret or character is split."""
        end = max(output.rfind(b"\n"), output.rfind(b"\r")) + 1
        if len(output) - end <= LONGEST_LINE + self._longest:
            return end
        end = len(output) - self._longest - 1
        end -= next((back for back in range(4) if output[end - back] & 0xC0 != 0x80), 0)
        return next((stop for start, stop in self._hidden(output) if start < end < stop), end)

    async def append(self, output: bytes, cursor: str) -> None:
        """Takes whole lines. If it raises, take the intent again to learn which cursor stands."""
        if output and not self.is_full:
            text = self._masked(output)
            held = await self._runs.db.pool.fetchval(
                SQL["append"], self._run, self._key, self.cursor, cursor, text, MAX_BYTES, CAPPED
            )
            self.cursor = cursor
            self.is_full = held is not None and held > MAX_BYTES

    async def say(self, line: str) -> None:
        """Adds a line of the runner's own."""
        await self.append(f"[memql] {line}\n".encode(errors="replace"), self.cursor)

    def masked(self, text: str) -> str:
        """For an outcome's message."""
        return self._masked(text.encode(errors="replace"))

    def masked_outcome(self, outcome: Outcome) -> Outcome:
        """Its words may name a file, and the command chose the file's name."""
        notes = [n.model_copy(update={"message": self.masked(n.message)}) for n in outcome.notes]
        message = outcome.message and self.masked(outcome.message)
        return outcome.model_copy(update={"message": message, "notes": notes})

    def _masked(self, output: bytes) -> str:
        edges = [0, *chain.from_iterable(self._hidden(output)), len(output)]
        shown = (output[start:stop] for start, stop in zip(edges[::2], edges[1::2], strict=True))
        return MASK.join(shown).decode(errors="replace").replace("\0", "\N{REPLACEMENT CHARACTER}")

    def _hidden(self, output: bytes) -> list[list[int]]:
        """Where secrets start and stop. Two that overlap are one, so neither shows in part."""
        spans: list[list[int]] = []
        for start, stop in sorted(span for one in self._secrets for span in _spans(one, output)):
            if spans and start < spans[-1][1]:
                spans[-1][1] = max(stop, spans[-1][1])
            else:
                spans.append([start, stop])
        return spans


def _spans(secret: bytes, output: bytes) -> Iterator[tuple[int, int]]:
    """A search for each is many times quicker than one pattern for all."""
    stop = 0
    while (start := output.find(secret, stop)) >= 0:
        stop = start + len(secret)
        yield start, stop


async def read(db: Database, run_id: UUID, key: str, after: int) -> tuple[str, int]:
    """A page of a step's log from the byte `after`, and where the next page starts."""
    text: str = await db.pool.fetchval(SQL["read"], run_id, key, after, PAGE_BYTES)
    return text, after + len(text.encode())


async def tail(db: Database, run_id: UUID, key: str, lines: int = 40, size: int = 16 << 10) -> str:
    text: str = await db.pool.fetchval(SQL["tail"], run_id, key, size)
    return "\n".join(text[-size:].splitlines()[-lines:])
