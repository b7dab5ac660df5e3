"""Takes a row out of revisions, and of what was put to people for approval."""

from typing import Final

from memql.erasure.clues import Clues
from memql.store import events
from memql.store.sql import statements
from memql.store.writer import Transaction

SQL: Final = statements(__file__)


async def forget(transaction: Transaction, concept_id: str, row_id: str, clues: Clues) -> None:
    """A digest stays, so a decision is still on record. Whatever waited for one is told."""
    connection, program = transaction.connection, transaction.loaded.program
    await connection.execute(SQL["drop_revisions"], concept_id, row_id)
    found = concept_id, row_id, clues.whole_row, clues.values
    for (withdrawn,) in await connection.fetch(SQL["blank_approvals"], *found):
        topic = f"approval.{withdrawn['kind']}.decided"
        await events.announce(connection, program, topic, withdrawn, "system:erasure")
        transaction.topics.add(events.TOPIC)
