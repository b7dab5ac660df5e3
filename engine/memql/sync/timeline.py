"""Keeps `v1:platform:syncState`, whose history is a domain's health over time."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Final

from memql.language.concepts import Concept
from memql.language.values import exact, is_number
from memql.store.reads import changes
from memql.store.sql import statements
from memql.store.store import Store
from memql.store.writes import Change, Stored, Write
from memql.sync import domains, health
from memql.sync.health import DomainHealth
from memql.sync.term import Term

SQL = statements(__file__)
KEPT_VERSIONS: Final = 500
BUSY_SECONDS: Final = 60
"""How often numbers that keep moving are sampled."""


def topic(connector: str) -> str:
    return f"health {connector}"


async def record(store: Store, domain: DomainHealth) -> None:
    state_id = domains.state_id(domain.connector, domain.concept_id, domain.direction)
    payload = {key: exact(v) if is_number(v) else v for key, v in domain.as_json().items()}

    def change(_: Concept, stored: Stored | None) -> Change | None:
        is_known = stored and not stored.retired and stored.payload == payload
        return None if is_known else Change(payload)

    if await store.write(Write(domains.STATE, state_id, domains.ACTOR, change, {"kind": "engine"})):
        cutoff = await store.db.pool.fetchval(SQL["trim"], domains.STATE, state_id, KEPT_VERSIONS)
        if cutoff:
            await changes.prune(store.db, domains.STATE, cutoff)


async def follow(
    term: Term, obstacles: Callable[[], Mapping[str, str | None]], *, bound: bool
) -> None:
    """Records a change of state at once, and moving numbers when they come to rest."""
    clock = asyncio.get_running_loop().time
    reported = None
    last_seen: dict[str, DomainHealth] = {}
    recorded: dict[str, tuple[DomainHealth, float]] = {}
    with term.store.hints.watch(topic(term.name)) as signal:
        while True:
            started = clock()
            if (found := obstacles()) != reported:
                async with term.transaction() as transaction:
                    await domains.obstruct(transaction.connection, term.name, found, bound=bound)
                reported = found
            for now in await health.read(term.store.db, term.name):
                before, at = recorded.get(now.concept_id, (None, 0))
                is_at_rest = now == last_seen.get(now.concept_id)
                last_seen[now.concept_id] = now
                if before is None or (
                    now != before
                    and (_state(now) != _state(before) or is_at_rest or started > at + BUSY_SECONDS)
                ):
                    await record(term.store, now)
                    recorded[now.concept_id] = now, started
            # Counting a long backlog is slow, and must not compete with draining it.
            await signal.wait(max(term.settings.poll_seconds, min(20 * (clock() - started), 5)))


def _state(domain: DomainHealth) -> DomainHealth:
    """Without the numbers that move with every change."""
    return replace(
        domain,
        backfill_cursor=None,
        last_inbound_at=None,
        lag_seconds=0,
        outbox_depth=0,
        inbound_depth=0,
        stale_count=0,
        dead_letter_count=min(domain.dead_letter_count, 1),
        rejected_count=min(domain.rejected_count, 1),
        last_error=domain.last_error and "some",
    )
