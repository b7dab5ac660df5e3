"""Every call into a connector: its deadline, the type of its errors, and outages."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import datetime
from typing import Final, TypeAlias, TypeVar

from memql.sync.contract import (
    Change,
    Connector,
    ConnectorError,
    Delivery,
    Entry,
    NotServed,
    Outage,
    Page,
    Pushed,
    Ref,
    Rejected,
)
from memql.sync.settings import SyncSettings
from memql.sync.texts import Redactor

Item = TypeVar("Item")
Answer = TypeVar("Answer")
Fetched: TypeAlias = Change | ConnectorError

LONGEST_PROBE_SECONDS: Final = 8
LONGEST_RETRY_AFTER_SECONDS: Final = 3600


def batches(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def unfetched(ref: Ref, error: ConnectorError) -> Rejected:
    return Rejected(ref.concept, ref.id, f"it could not be fetched: {error}")


class Gate:
    """In an outage the gate is closed to all but one probe at a time, until one gets through."""

    def __init__(self, connector: Connector, redact: Redactor, settings: SyncSettings) -> None:
        self.connector = connector
        self.redact = redact
        self.outage: Outage | None = None
        self._settings = settings
        self._clock = asyncio.get_running_loop().time
        self._in_flight = 0
        self.failed_probes = 0
        self._probe_at = 0.0

    @property
    def is_open(self) -> bool:
        return not self.outage or (not self._in_flight and self._clock() >= self._probe_at)

    def until_open(self) -> float:
        """Seconds, with enough jitter that no one waiter always gets to be the probe."""
        return max(self._probe_at - self._clock(), 0) + random.uniform(0.005, 0.03)

    async def ready(self) -> None:
        while not self.is_open:  # noqa: ASYNC110 (it opens with time, which raises no event)
            await asyncio.sleep(self.until_open())

    async def apply(self, delivery: Delivery) -> Sequence[Change]:
        """Mapping calls no one, so an outage does not hold it up."""
        try:
            async with asyncio.timeout(self.connector.timeout):
                return list(await self.connector.apply(delivery))
        except Exception as error:
            raise self._typed(error, self.connector.timeout) from None

    async def page(self, concept: str, cursor: str | None, since: datetime | None) -> Page:
        return await self._request(lambda: self.connector.list(concept, cursor, since))

    async def ensure_subscriptions(self) -> None:
        await self._request(self.connector.ensure_subscriptions)

    async def push(
        self, entries: Sequence[Entry], seconds: float
    ) -> Sequence[Pushed | ConnectorError]:
        """For a caller that has just found the gate open."""
        return await self._batch(self.connector.push, entries, seconds)

    async def get(self, refs: Sequence[Ref]) -> list[Fetched]:
        """Of one concept. Those that an outage kept from being asked are answered with it."""
        groups = batches(refs, self.connector.get_batch(refs[0].concept))
        answers: list[Sequence[Fetched]] = [()] * len(groups)
        waiting = iter(enumerate(groups))

        async def work(some: Iterable[tuple[int, Sequence[Ref]]]) -> None:
            for index, group in some:
                if self.outage and not self.is_open:
                    answers[index] = [self.outage] * len(group)
                else:
                    answers[index] = await self._batch(
                        self.connector.get, group, self.connector.timeout
                    )

        await self.ready()
        if self.outage:
            await work([next(waiting)])
        width = min(self.connector.concurrency, len(groups))
        await asyncio.gather(*(work(waiting) for _ in range(width)))
        return [answer for group in answers for answer in group]

    async def _request(self, call: Callable[[], Awaitable[Answer]]) -> Answer:
        async def alone(_: object) -> list[Answer]:
            return [await call()]

        await self.ready()
        (answer,) = await self._batch(alone, [None], self.connector.timeout)
        if isinstance(answer, ConnectorError):
            raise answer
        return answer

    async def _batch(
        self,
        call: Callable[[Sequence[Item]], Awaitable[Sequence[Answer | ConnectorError]]],
        items: Sequence[Item],
        seconds: float,
    ) -> Sequence[Answer | ConnectorError]:
        is_probe = self.outage is not None
        self._in_flight += 1
        try:
            async with asyncio.timeout(seconds):
                answers = await call(items)
            if len(answers) != len(items):
                raise ConnectorError(f"the connector gave {len(answers)} answers to {len(items)}")
        except Exception as error:
            answers = [self._typed(error, seconds)] * len(items)
        finally:
            self._in_flight -= 1
        outages = [answer for answer in answers if isinstance(answer, Outage)]
        if outages:
            self._back_off(max(outages, key=lambda outage: outage.retry_after or 0), is_probe)
        elif is_probe and not isinstance(answers[0], NotServed):
            self.outage, self.failed_probes = None, 0
        return answers

    def _back_off(self, outage: Outage, is_probe: bool) -> None:
        wait = min(outage.retry_after or 0, LONGEST_RETRY_AFTER_SECONDS)
        # The other calls that were in flight when it began tell us nothing new.
        if is_probe or not self.outage:
            self.failed_probes += 1
            backoff = min(self._settings.backoff(self.failed_probes), LONGEST_PROBE_SECONDS)
            wait = max(wait, backoff)
        self.outage = outage
        self._probe_at = max(self._probe_at, self._clock() + wait)

    def _typed(self, error: Exception, seconds: float) -> ConnectorError:
        if isinstance(error, ConnectorError):
            return error
        if isinstance(error, TimeoutError):
            return ConnectorError(f"no answer within {seconds:g} s")
        return ConnectorError(f"the connector raised {type(error).__name__}: {error}")
