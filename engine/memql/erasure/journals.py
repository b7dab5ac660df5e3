"""Takes a row out of events, runs and the effects of those runs."""

from collections.abc import Sequence
from datetime import datetime
from typing import Final

from asyncpg import Record

from memql.erasure import goals
from memql.erasure.clues import Clues
from memql.errors import Conflict
from memql.language.values import Payload
from memql.store.sql import statements
from memql.store.writer import Transaction
from memql.workflows import journal

SQL: Final = statements(__file__)


async def forget(transaction: Transaction, concept_id: str, clues: Clues) -> Payload:
    """Events go first: one that is becoming a run just now is then found as that run."""
    connection, patterns = transaction.connection, (clues.whole_row, clues.short_id, clues.values)
    queries = transaction.loaded.program.queries
    reads = [name for name, query in queries.items() if query.concept == concept_id]
    events = await connection.fetch(SQL["drop_events"], *patterns)
    runs = await connection.fetch(SQL["families"], *patterns, reads)
    await _blank(transaction, runs)
    ids = [run["id"] for run in runs]
    effects = await connection.fetchval(SQL["blank_effects"], ids, clues.values)
    await connection.execute(SQL["drop_claims"], clues.values)
    await goals.forget(connection, ids, clues.values)
    return {
        "events": len(events),
        "runs": len(runs),
        "cancelledRuns": [str(run["id"]) for run in runs if run["is_going"]],
        "effects": effects,
    }


async def forget_triggers(transaction: Transaction, ids: Sequence[str], since: datetime) -> None:
    """The events of the rows with these canonical ids, and the runs that they have started."""
    await transaction.connection.execute(SQL["drop_events_of"], ids)
    runs = await transaction.connection.fetch(SQL["families_of"], ids, since)
    await _blank(transaction, runs)
    await goals.forget(transaction.connection, [run["id"] for run in runs], [])


async def _blank(transaction: Transaction, runs: Sequence[Record]) -> None:
    """A run that is still going has the content in memory, and would record it again."""
    reason = Conflict("row_erased", "a row that this run had was erased")
    for run in runs:
        if run["is_going"]:
            await journal.stop(transaction.connection, run["id"], "cancelled", reason)
            transaction.topics.add(journal.TOPIC)
    await transaction.connection.execute(SQL["blank_runs"], [run["id"] for run in runs])
