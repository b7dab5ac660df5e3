"""The read side of `@rowAuthz`: which of a concept's rows an actor may see."""

from collections.abc import Callable
from typing import Final

from memql.errors import Forbidden
from memql.language.actors import RANKS, Actor
from memql.language.concepts import Concept
from memql.language.plans import Predicate
from memql.store.authorization import USER
from memql.store.limits import admit_domain
from memql.store.reads.clauses import Call, Clause, Condition, either
from memql.store.reads.operands import descend
from memql.store.relations import relation

_ROLES: Final = (
    f"(SELECT id AS user_id, payload ->> 'role' AS role FROM {relation(USER)} WHERE NOT retired)"
)


def admit_reader(concept: Concept, actor: Actor) -> None:
    admit_domain(concept.domain, concept.id, actor)
    if actor.connector is not None and actor.connector not in concept.connectors:
        raise Forbidden("connector_not_admitted", f"{concept.id} does not name {actor.connector}")


def verdict(concept: Concept, actor: Actor) -> bool | None:
    """Whether the actor reads every row or none. None where that depends on the row."""
    admit_domain(concept.domain, concept.id, actor)  # traversals come through here
    if actor.connector is not None:
        return actor.connector in concept.connectors
    authz = concept.authz
    if actor.is_cluster_owner and (authz.cluster_owner or actor.internal):
        return True
    if authz.rank_floor and actor.rank >= RANKS[authz.rank_floor]:
        return True
    return None if authz.owner or authz.via else not authz.cluster_owner


def owner_of(field: str) -> str:
    """The short id of the row's owner, or null."""
    return "id" if field == "id" else f"memql.owner(memql.string({descend('payload', [field])}))"


def tier(concept: Concept, lower: Callable[[Predicate], Clause]) -> Clause:
    authz = concept.authz
    grants = [lower(authz.via)] if authz.via else []
    if authz.owner:
        grants.append(_own(authz.owner))
        if authz.rank_visible:
            grants.append(_of_lower_ranks(authz.owner))
        if authz.unowned and authz.owner != "id":
            grants.append(_unowned(authz.owner, RANKS[authz.unowned]))
    granted = either(grants)

    def lower_tier(call: Call) -> Condition:
        known = verdict(concept, call.actor)
        return granted(call) if known is None else known

    return lower_tier


def _own(field: str) -> Clause:
    owner = owner_of(field)
    return lambda call: (
        bool(call.actor.user_id) and f"{owner} = {call.bind(call.actor.user_id, 'text')}"
    )


def _of_lower_ranks(field: str) -> Clause:
    role = f"(SELECT role FROM {_ROLES} AS users WHERE user_id = {owner_of(field)})"

    def lower(call: Call) -> Condition:
        roles = [name for name, rank in RANKS.items() if rank <= call.actor.rank]
        return f"{role} = ANY ({call.bind(roles, 'text[]')})"

    return lower


def _unowned(field: str, rank: int) -> Clause:
    is_empty = f"memql.comparable({descend('payload', [field])}) = 'null'"
    return lambda call: call.actor.rank >= rank and is_empty
