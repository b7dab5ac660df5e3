"""A step's output: masked, stored in chunks as it comes, and read back from any point."""

import re
from collections.abc import Iterable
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
        by_length = sorted((h for h in hidden if len(h) >= SHORTEST_SECRET), key=len, reverse=True)
        self._secrets = re.compile(b"|".join(map(re.escape, by_length)) or b"(?!)")
        self._longest = max(map(len, by_length), default=0)

    def whole_part(self, output: bytes) -> int:
        """How much of it can be stored while more may follow: no secret or character is split."""
        end = max(output.rfind(b"\n"), output.rfind(b"\r")) + 1
        if len(output) - end <= LONGEST_LINE + self._longest:
            return end
        end = len(output) - self._longest - 1
        end -= next((back for back in range(4) if output[end - back] & 0xC0 != 0x80), 0)
        return next(
            (m.end() for m in self._secrets.finditer(output) if m.start() < end < m.end()), end
        )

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
        text = self._secrets.sub(MASK, output).decode(errors="replace")
        return text.replace("\0", "\N{REPLACEMENT CHARACTER}")


async def read(db: Database, run_id: UUID, key: str, after: int) -> tuple[str, int]:
    """A page of a step's log from the byte `after`, and where the next page starts."""
    text: str = await db.pool.fetchval(SQL["read"], run_id, key, after, PAGE_BYTES)
    return text, after + len(text.encode())


async def tail(db: Database, run_id: UUID, key: str, lines: int = 40, size: int = 16 << 10) -> str:
    text: str = await db.pool.fetchval(SQL["tail"], run_id, key, size)
    return "\n".join(text[-size:].splitlines()[-lines:])
