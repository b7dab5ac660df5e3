"""Applies a connector's staged webhooks. A request's stamp commits with the rows that it wrote."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

from memql.language.instants import nanoseconds
from memql.language.values import Payload
from memql.store.floors import Floor
from memql.store.sql import statements
from memql.sync import erasures, staging
from memql.sync.contract import ConnectorError, Delivery, NotServed, Permanent
from memql.sync.gate import Gate
from memql.sync.guard import Source, micros
from memql.sync.mirror import Mirror, News, is_row_id, shown_id
from memql.sync.term import Term

SQL = statements(__file__)
BATCH: Final = 200
BATCH_BYTES: Final = 8 * 1024 * 1024
COUNTED: Final = ("applied", "unchanged", "stale", "refetched", "rejected")


@dataclass(slots=True)
class _Request:
    delivery: Delivery
    attempts: int
    is_repeat: bool
    """It was applied before. Now it may only raise doubts."""
    news: Sequence[News] = ()
    error: ConnectorError | None = None

    def naming(self) -> Payload:
        changes = (item.change for item in self.news)
        subjects = {f"{one.concept}:{one.id}" for one in changes if is_row_id(one.id)}
        return {"request": self.delivery.id, "subjects": [*subjects]}


class Inbound:
    def __init__(self, term: Term, gate: Gate, mirror: Mirror) -> None:
        self._term, self._gate, self._mirror = term, gate, mirror

    async def run(self) -> None:
        term, floor = self._term, Floor(lag=2 * staging.UNROUTED_SECONDS)
        with term.store.hints.watch(staging.topic(term.name)) as signal:
            while True:
                with floor.scan() as since:
                    due = await term.store.db.pool.fetch(SQL["first_due"], term.name, since)
                    floor.saw(row["seq"] for row in due)
                if not due:
                    await signal.wait(floor.patience(term.settings.poll_seconds))
                    continue
                requests = await self._claim(due[0]["seq"])
                for request in requests:
                    await self._map(request)
                await self._commit(requests)

    async def _claim(self, first: int) -> list[_Request]:
        async with self._term.transaction() as transaction:
            rows = await transaction.connection.fetch(
                SQL["claim"], self._term.name, BATCH, BATCH_BYTES, first
            )
        return [_Request(Delivery(*row[:4]), row["attempts"], row["is_repeat"]) for row in rows]

    async def _map(self, request: _Request) -> None:
        # One more than the ceiling, because the first crash may have been a neighbour's doing.
        if request.attempts > self._term.settings.inbound_max_attempts + 1:
            request.error = Permanent("the drain stopped each time that it was being applied")
            return
        try:
            changes = await self._gate.apply(request.delivery)
        except ConnectorError as error:
            request.error = error
        else:
            received = micros(request.delivery.received_at)
            source = Source("webhook", received, origin_away=self._gate.outage is not None)
            request.news = [News(change, source, request.is_repeat) for change in changes]

    async def _commit(self, requests: list[_Request]) -> None:
        name = self._term.name
        async with self._term.transaction() as transaction:
            execute = transaction.connection.execute
            domains = await transaction.connection.fetch(SQL["paused"], name)
            paused = {domain["concept"] for domain in domains if domain["paused"]}
            held, repeats, fresh = list[_Request](), list[_Request](), list[_Request]()
            for request in requests:
                waits = any(item.change.concept in paused for item in request.news)
                (held if waits else repeats if request.is_repeat else fresh).append(request)
            if held:
                await execute(SQL["hold"], [request.naming() for request in held])
            if fresh:
                news = [item for request in fresh for item in request.news]
                await self._mirror.take(transaction, news, "webhook")
                await execute(SQL["stamp"], [self._stamp(request) for request in fresh])
                await execute(SQL["heard"], name, self._heard(news))
                await erasures.follow_webhooks(transaction, news)
            if repeats:
                news = [item for request in repeats for item in request.news]
                await self._mirror.judge(transaction, news, "webhook")
                await self._mirror.doubt(transaction, news)
                await execute(SQL["seen_again"], [request.delivery.id for request in repeats])

    def _stamp(self, request: _Request) -> Payload:
        settings = self._term.settings
        outcomes = Counter(item.outcome for item in request.news)
        counts = {f"{outcome}Count": outcomes[outcome] for outcome in COUNTED}
        counts["ignoredCount"] = int(not request.news and not request.error)
        error = delay = None
        if request.error:
            error = self._gate.redact(request.error)
            final = isinstance(request.error, Permanent | NotServed)
            if not final and request.attempts < settings.inbound_max_attempts:
                delay = settings.backoff(request.attempts)
        elif bad := next((item.rejection for item in request.news if item.rejection), None):
            error = f"the record {shown_id(bad.id) or 'with no id'} was set aside: {bad.message}"
        given = {**request.naming(), "claim": request.attempts}
        return {**given, "counts": counts, "error": error, "delay": delay}

    def _heard(self, news: Sequence[News]) -> list[Payload]:
        """Lag runs from the origin's version where that is an instant, or else from receipt."""
        heard: dict[str, Payload] = {}
        for item in news:
            if self._mirror.serves(concept := item.change.concept):
                domain = heard.setdefault(concept, {"mirror": concept, "stale": 0})
                domain["stale"] += item.outcome == "stale"
                if item.outcome in ("applied", "refetched"):
                    # A delete may carry the version of the record's last edit, long ago.
                    changed = item.payload and nanoseconds(item.version)
                    domain["changed"] = (changed or item.source.at * 1000) / 1e9
        return list(heard.values())
