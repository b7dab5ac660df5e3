"""The journal of calls to models. Each is charged before it is sent, and settled afterwards."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta
from typing import Final
from uuid import UUID

import msgspec
import prometheus_client

from memql.errors import Conflict, MemqlError
from memql.language.actors import Actor
from memql.models import budgets
from memql.models.budgets import Ceilings, Usage
from memql.models.endpoints import NOT_CONFIGURED, Endpoint
from memql.models.messages import Reply, Request
from memql.store.database import Database, is_outage
from memql.store.pruning import delete_in_batches
from memql.store.sql import statements

SQL = statements(__file__)
FRAMING_TOKENS: Final = 256
"""For what a server wraps the messages in, such as its own words about tools."""
SHORTEST_REPLY: Final = 16
SETTLE_ATTEMPTS: Final = 120

CALLS: Final = prometheus_client.Counter(
    "memql_model_calls_total", "Calls to models from this replica.", ["provider", "status"]
)
TOKENS: Final = prometheus_client.Counter(
    "memql_model_tokens_total", "Tokens that providers have counted.", ["provider", "direction"]
)
COST: Final = prometheus_client.Counter(
    "memql_model_cost_total", "What those tokens cost, at the providers' prices.", ["provider"]
)


@dataclass(frozen=True, slots=True)
class Outcome:
    result: Reply | MemqlError
    tokens: tuple[int, int] | None = None
    """Read and written. None where the provider did not say, so the charge stands."""


@dataclass(frozen=True, slots=True)
class Charge:
    id: int
    endpoint: Endpoint
    longest: int
    """The most tokens that the reply may have."""


class Meter:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def recall(self, key: str) -> Reply | None:
        reply = await self._db.pool.fetchval(SQL["recall"], key)
        return None if reply is None else msgspec.convert(reply, Reply)

    async def charge(
        self, key: str, run: UUID | None, actor: Actor, request: Request, endpoint: Endpoint
    ) -> Charge:
        """Charges the most that the call could take. No token is shorter than a byte."""
        read, longest = len(request.content) + FRAMING_TOKENS, endpoint.longest_reply
        async with self._db.transaction() as connection:
            if run and (ceilings := await budgets.of_run(connection, run, lock=True)):
                longest = _affordable(
                    ceilings, await budgets.usage(connection, run), endpoint, read
                )
            charge_id = await connection.fetchval(
                SQL["charge"],
                *(key, run, actor.user_id, request.prompt.name, endpoint.name),
                *(read, longest, endpoint.cost(read, longest)),
            )
        return Charge(charge_id, endpoint, longest)

    async def settle(self, charge: Charge, outcome: Outcome) -> None:
        """The reply has been paid for, so it is worth waiting for a database that is away."""
        provider, result = charge.endpoint.name, outcome.result
        reply, status = (result, "answered") if isinstance(result, Reply) else (None, "failed")
        CALLS.labels(provider, status).inc()
        read, written, cost = None, None, None
        if outcome.tokens:
            (read, written), cost = outcome.tokens, charge.endpoint.cost(*outcome.tokens)
            TOKENS.labels(provider, "input").inc(read)
            TOKENS.labels(provider, "output").inc(written)
            COST.labels(provider).inc(float(cost))
        for remaining in reversed(range(SETTLE_ATTEMPTS)):
            try:
                settled = charge.id, status, reply, read, written, cost
                await self._db.pool.execute(SQL["settle"], *settled)
                return
            except Exception as error:
                if not (remaining and is_outage(error)):
                    raise
            await asyncio.sleep(0.5)

    async def prune(self, age: timedelta) -> None:
        await delete_in_batches(self._db, SQL["prune"], age)


def _affordable(ceilings: Ceilings, used: Usage, endpoint: Endpoint, read: int) -> int:
    """The longest reply that stays within every ceiling."""
    if 0 < ceilings.max_model_calls <= used.model_calls:
        raise budgets.exceeded("maxModelCalls", f"the run has made {used.model_calls}")
    longest = endpoint.longest_reply
    least = min(longest, SHORTEST_REPLY)
    if limit := ceilings.token_budget:
        longest = min(longest, limit - used.tokens - read)
        if longest < least:
            cause = f"{used.tokens:,} of {limit:,} are used, and the next prompt may take {read:,}"
            raise budgets.exceeded("tokenBudget", cause)
    if ceiling := ceilings.cost_ceiling:
        if not endpoint.is_priced:
            raise Conflict(
                NOT_CONFIGURED,
                f"a costCeiling needs prices; give provider {endpoint.name} inputCostPerMillion "
                "and outputCostPerMillion, which may be 0",
            )
        if used.cost + (next_cost := endpoint.cost(read, least)) > ceiling:
            cause = (
                f"{used.cost:f} of {ceiling:f} is used, and the next call may take {next_cost:f}"
            )
            raise budgets.exceeded("costCeiling", cause)
        if each := endpoint.cost(0, 1):
            longest = min(longest, int((ceiling - used.cost - endpoint.cost(read, 0)) / each))
    return longest
