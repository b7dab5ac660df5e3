"""Delivers a connector's outbox: claims a little ahead of its calls, and records what they say."""

import asyncio
import contextlib
import logging
import math
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Final

from prometheus_client import Counter

from memql.store import outbox
from memql.store.database import is_outage
from memql.store.fences import LeaseLost
from memql.store.hints import Signal
from memql.sync.contract import ConnectorError, NotServed, Outage, Permanent, Pushed
from memql.sync.gate import Gate, batches
from memql.sync.queue import Claim, Queue, Setback
from memql.sync.term import Term
from memql.sync.texts import printable

AHEAD_SECONDS: Final = 0.1
"""How much work to hold claimed. All of it spends an attempt if this process dies."""
SLACK_SECONDS: Final = 3
"""What a claim lasts beyond its call's deadline. The call must start in the first half of it."""
GRACE_SECONDS: Final = 3
"""For the calls in flight when we are told to stop. It ends before an unrenewed lease does."""
CLOSED: Final = Counter(
    "memql_outbox_closed_total", "Entries that this drain has closed.", ["connector", "status"]
)
log = logging.getLogger(__name__)


async def deliver(term: Term, gate: Gate) -> None:
    with term.store.hints.watch(outbox.topic(term.name)) as signal:
        await _Pusher(term, gate, signal).run()


class _Pusher:
    def __init__(self, term: Term, gate: Gate, signal: Signal) -> None:
        self._term, self._gate, self._signal = term, gate, signal
        self._settings = term.settings
        self._queue = Queue(term)
        self._loop = asyncio.get_running_loop()
        half_claim = term.settings.claim_ttl_seconds / 2
        self._timeout = min(gate.connector.timeout, half_claim)
        self._slack = min(SLACK_SECONDS, half_claim)
        self._sizes = {
            concept.id: gate.connector.push_batch(concept.id)
            for concept in term.concepts.values()
            if concept.mirrored_to
        }
        self._calls: deque[tuple[float, Sequence[Claim]]] = deque()
        """Each with the time by which it must start."""
        self._waiting = 0
        self._workers: set[asyncio.Task[object]] = set()
        self._delivered: list[Claim] = []
        self._setbacks: list[Setback] = []
        self._recent, self._recent_at = 0.0, 0.0
        """About how many claims ended in the last `AHEAD_SECONDS`."""
        self._has_suspect = False
        self._stopping = False
        self._closed = {
            status: CLOSED.labels(term.name, status) for status in ("delivered", "dead")
        }

    async def run(self) -> None:
        await self._queue.recover()
        # Cancelling a claim half way could strand its entries, so the loop is asked to stop.
        turning = asyncio.create_task(self._turn())
        # It may fail while we stop, when nobody is left to ask, and asyncio would log that.
        turning.add_done_callback(lambda task: task.cancelled() or task.exception())
        try:
            await asyncio.shield(turning)
        finally:
            self._stopping = True
            self._signal.set()
            _, unfinished = await asyncio.wait([turning, *self._workers], timeout=GRACE_SECONDS)
            for task in unfinished:
                task.cancel()
            await self._hand_back()

    async def _turn(self) -> None:
        while not self._stopping:
            await self._record()
            if not self._gate.is_open:
                await self._signal.wait(self._gate.until_open())
            elif self._room() < 1:
                await self._signal.wait(self._settings.poll_seconds)
            elif not await self._claim():
                await self._signal.wait(self._queue.floor.patience(self._settings.poll_seconds))

    async def _claim(self) -> bool:
        """Answers whether to come straight back for more."""
        wanted = self._room()
        # No two suspects fly together, so the one that kills its worker takes no other with it.
        suspects = 0 if self._has_suspect else 1
        start_by = self._loop.time() + self._slack / 2
        claims, seen = await self._queue.claim(wanted, suspects, self._timeout + self._slack)
        by_concept: defaultdict[str, list[Claim]] = defaultdict(list)
        for claim in claims:
            if claim.concept not in self._sizes:
                self._give_up(claim, f"{claim.concept} is no longer mirrored to {self._term.name}")
            elif not claim.suspect:
                by_concept[claim.concept].append(claim)
            elif claim.attempts > self._settings.outbox_max_attempts:
                self._give_up(claim, "the drain stopped each time that it was being sent")
            else:
                self._has_suspect = True
                self._enqueue(start_by, [claim])
        for concept, own in by_concept.items():
            for call in batches(own, self._sizes[concept]):
                self._enqueue(start_by, call)
        idle = self._gate.connector.concurrency - len(self._workers)
        for _ in range(min(idle, len(self._calls))):
            self._workers.add(asyncio.create_task(self._work()))
        await asyncio.sleep(0)  # the calls leave before the database is asked again
        return seen >= wanted or bool(self._setbacks)

    def _room(self) -> int:
        if self._gate.outage:
            return 1
        if self._waiting > self._recent / 2:
            return 0
        idle = self._gate.connector.concurrency - len(self._workers)
        room = idle * max(self._sizes.values(), default=1) + int(self._recent) - self._waiting
        return min(room, self._settings.batch_size)

    def _enqueue(self, start_by: float, call: Sequence[Claim]) -> None:
        self._calls.append((start_by, call))
        self._waiting += len(call)

    async def _work(self) -> None:
        try:
            while self._calls:
                start_by, call = self._calls.popleft()
                self._waiting -= len(call)
                if self._stopping or not self._gate.is_open or self._loop.time() > start_by:
                    self._release(call)
                else:
                    self._note(call, await self._gate.push(call, self._timeout))
                if call[0].suspect:
                    self._has_suspect = False
                if self._waiting <= self._recent / 2:
                    self._signal.set()
        finally:
            self._workers.discard(asyncio.current_task())

    def _note(self, call: Sequence[Claim], answers: Sequence[Pushed | ConnectorError]) -> None:
        for claim, answer in zip(call, answers, strict=True):
            if isinstance(answer, Pushed):
                if answer.remote_id is not None:
                    claim.new_remote_id = printable(str(answer.remote_id))
                self._delivered.append(claim)
            else:
                self._setbacks.append(self._setback(claim, answer))

    def _setback(self, claim: Claim, error: ConnectorError) -> Setback:
        settings, text = self._settings, self._gate.redact(error)
        if isinstance(error, Outage):
            return Setback(claim, text, refund=True)
        if isinstance(error, NotServed):
            delay = settings.backoff_max_seconds
            return Setback(claim, text, refund=True, sent=False, parks=True, delay=delay)
        if isinstance(error, Permanent) or claim.attempts >= settings.outbox_max_attempts:
            return Setback(claim, text, dies=True)
        return Setback(claim, text, delay=settings.backoff(claim.attempts))

    def _release(self, call: Sequence[Claim]) -> None:
        self._setbacks += [Setback(claim, refund=True, sent=False) for claim in call]

    def _give_up(self, claim: Claim, reason: str) -> None:
        self._setbacks.append(Setback(claim, reason, refund=True, sent=False, dies=True))

    async def _record(self) -> None:
        """An outcome is forgotten only once it is stored. Storing it twice changes nothing."""
        delivered, setbacks = self._delivered[:], self._setbacks[:]
        now = self._loop.time()
        self._recent *= math.exp((self._recent_at - now) / AHEAD_SECONDS)
        self._recent += len(delivered) + sum(s.sent or s.parks for s in setbacks)
        self._recent_at = now
        if delivered:
            await self._queue.deliver(delivered)
            del self._delivered[: len(delivered)]
            self._closed["delivered"].inc(len(delivered))
        if setbacks:
            await self._queue.set_back(setbacks)
            del self._setbacks[: len(setbacks)]
            if delays := [setback.delay for setback in setbacks if setback.delay]:
                for delay in {min(delays), max(delays)}:
                    self._loop.call_later(delay, self._signal.set)
            if dead := [setback for setback in setbacks if setback.dies]:
                self._closed["dead"].inc(len(dead))
                log.warning("%s: %d more dead: %s", self._term.name, len(dead), dead[0].error)

    async def _hand_back(self) -> None:
        """Whatever this cannot store, the next drain recovers."""
        while self._calls:
            self._release(self._calls.popleft()[1])
        with contextlib.suppress(LeaseLost):
            try:
                async with asyncio.timeout(1):
                    await self._record()
            except Exception as error:
                if not is_outage(error):
                    raise
