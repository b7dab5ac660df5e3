"""Asks the origin about the records that a webhook left in doubt."""

from collections import defaultdict
from typing import Final

from asyncpg import Record as Doubt

from memql.language.values import Payload
from memql.store.sql import statements
from memql.sync.contract import ConnectorError, Gone, NotServed, Outage, Permanent, Ref
from memql.sync.gate import Gate, unfetched
from memql.sync.guard import Source, micros
from memql.sync.mirror import Mirror, News, refetch_topic
from memql.sync.term import Term, outward

SQL = statements(__file__)
BATCH: Final = 200


class Refetcher:
    def __init__(self, term: Term, gate: Gate, mirror: Mirror) -> None:
        self._term, self._gate, self._mirror = term, gate, mirror

    async def run(self) -> None:
        term = self._term
        with term.store.hints.watch(refetch_topic(term.name)) as signal:
            while True:
                await self._gate.ready()
                by_concept = defaultdict(list)
                for doubt in await term.store.db.pool.fetch(SQL["due"], term.name, BATCH):
                    by_concept[doubt["concept"]].append(doubt)
                for concept, doubts in by_concept.items():
                    await self._ask(concept, doubts)
                if not by_concept:
                    await signal.wait(term.settings.poll_seconds)

    async def _ask(self, concept: str, doubts: list[Doubt]) -> None:
        term = self._term
        known = {doubt["row_id"]: doubt["known"] for doubt in doubts}
        rows = await term.store.db.pool.fetch(SQL["stored"], {concept: list(known)})
        stored = {row["id"]: row["payload"] for row in rows}
        refs = [
            Ref(concept, row_id, outward(term.concepts[concept], stored.get(row_id, {})) | fields)
            for row_id, fields in known.items()
        ]
        source = Source("fetch", micros(await term.now()))
        news: list[News] = []
        answered: list[Payload] = []
        unanswered: list[Payload] = []
        for doubt, ref, answer in zip(doubts, refs, await self._gate.get(refs), strict=True):
            if not self._gate.connector.can_get(concept):  # an erasure asks without knowing that
                answered.append({"id": doubt["row_id"], "asked": doubt["doubts"]})
                continue
            if isinstance(answer, Outage) and doubt["deleted_at"]:
                # As if the outage had been known when the delete arrived.
                heard = Source("webhook", doubt["deleted_at"], origin_away=True)
                news.append(News(Gone(concept, ref.id, known=ref.known), heard))
            if isinstance(answer, ConnectorError):
                if later := self._try_later(doubt, answer):
                    unanswered.append(later)
                    continue
                answer = unfetched(ref, answer)
            news.append(News(answer, source))
            answered.append({"id": doubt["row_id"], "asked": doubt["doubts"]})
        async with term.transaction() as transaction:
            await self._mirror.take(transaction, news, "refetch")
            await transaction.connection.execute(SQL["answered"], term.name, concept, answered)
            await transaction.connection.execute(SQL["unanswered"], term.name, concept, unanswered)

    def _try_later(self, doubt: Doubt, error: ConnectorError) -> Payload | None:
        settings, attempts, delay = self._term.settings, doubt["attempts"], 0.0
        if not isinstance(error, Outage):
            attempts += 1
            delay = settings.backoff(attempts)
            if (
                isinstance(error, Permanent | NotServed)
                or attempts >= settings.inbound_max_attempts
            ):
                return None
        return {
            "id": doubt["row_id"],
            "tries": attempts,
            "error": self._gate.redact(error),
            "delay": delay,
        }
