"""Who may call a construct, and who may write a row. The read tier is SQL, and lives with reads."""

from collections.abc import Awaitable, Callable

from memql.errors import Forbidden, Invalid, MirrorWriteRefused
from memql.language.actors import RANKS, Actor
from memql.language.concepts import MEMQL, Concept
from memql.language.constructs import Construct
from memql.language.ids import strip_prefix
from memql.language.values import Payload
from memql.store import limits

USER = "v1:identity:user"


def admit_call(construct: Construct, actor: Actor) -> None:
    if actor.is_limited:
        limits.admit_construct(construct, actor)
    if construct.disabled:
        raise Invalid("construct_disabled", f"{construct.name} is marked @disabled")
    if construct.server_only and not actor.internal:
        raise Forbidden("server_only", f"{construct.name} is @serverOnly: no client may call it")
    if construct.roles is not None and actor.role not in construct.roles:
        roles = " or ".join(sorted(construct.roles)) or "that nobody has"
        raise Forbidden("role_required", f"{construct.name} needs the role {roles}")


def admit_writer(concept: Concept, actor: Actor) -> None:
    """What can be decided before the stored row is known. Nothing bypasses the mirror guard."""
    if actor.is_limited:
        limits.admit_domain(concept.domain, concept.id, actor)
        limits.admit_change(f"write {concept.id}", actor)
    origin = concept.data_origin
    if origin != MEMQL and actor.connector != origin:
        raise MirrorWriteRefused(
            "mirror_write_refused",
            f"{concept.id} is a mirror of {origin}, so only that connector may write it; "
            f"make the change in {origin}",
            origin=origin,
        )
    if actor.connector is not None:
        if actor.connector not in concept.connectors:
            raise Forbidden(
                "connector_not_admitted", f"{concept.id} does not name {actor.connector}"
            )
    elif not actor.internal:
        if concept.server_written:
            raise Forbidden("server_written", f"only the engine writes {concept.id}")
        authz = concept.authz
        if authz.cluster_owner and authz.owner is None and not actor.is_cluster_owner:
            raise _refused(concept)


def guards_stored_rows(concept: Concept, actor: Actor) -> bool:
    authz = concept.authz
    tiered = authz.owner is not None or authz.via is not None
    return tiered and not actor.internal and actor.connector is None


async def admit_overwrite(
    concept: Concept,
    actor: Actor,
    row_id: str,
    stored: Payload,
    role_of: Callable[[str], Awaitable[str | None]],
) -> None:
    """Judges the stored row, so that a write cannot grant itself access."""
    authz = concept.authz
    admitted = actor.is_cluster_owner
    if authz.owner is not None:
        named = row_id if authz.owner == "id" else stored.get(authz.owner)
        owner = strip_prefix(named) if isinstance(named, str) else ""
        if owner == actor.user_id:
            return
        if authz.rank_strict and owner and (role := await role_of(owner)):
            admitted = RANKS[role] < actor.rank
    if not admitted:
        raise _refused(concept)


def _refused(concept: Concept) -> Forbidden:
    return Forbidden(
        "row_write_refused", f"the @rowAuthz of {concept.id} does not let you write it"
    )
