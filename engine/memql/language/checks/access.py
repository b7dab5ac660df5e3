"""Who may see a concept's rows, and who may call a construct."""

from collections.abc import Iterable, Mapping
from typing import Final

from memql.language.actors import GRANTS, RANKS, VERBS
from memql.language.concepts import Concept, Field, RowAuthz
from memql.language.diagnostics import suggest
from memql.language.names import Declared
from memql.language.syntax import nodes, trees
from memql.language.syntax.tokens import Token

USER_SCOPE_FIELDS: Final = ("ownerUserId", "userId", "createdBy")

_QUALIFIES: Final = {
    "requiresIdentity": "public",
    "rankFloor": "clusterOwner",
    "rankVisible": "owner",
    "rankStrict": "rankVisible",
    "unowned": "rankVisible",
}
_TIERS: Final = ({"public"}, {"clusterOwner"}, {"owner"}, {"owner", "clusterOwner"}, {"via"})


def row_authz(declared: Declared, fields: Mapping[str, Field]) -> RowAuthz:
    note = declared.notes.get("rowAuthz")
    if note is None:
        return RowAuthz()
    keys, owner = note.keys, note.keys.get("owner")
    if "account" in keys:
        message = "there are no accounts or groups to widen access to: remove `account=`"
        declared.refuse(note.at, "unsupported", message)
    problems = [f"`{k}` needs `{n}`" for k, n in _QUALIFIES.items() if k in keys and n not in keys]
    if keys.keys() - _QUALIFIES.keys() - {"account"} not in _TIERS:
        problems.append("give one tier: public, clusterOwner, owner=, both of those two, or via=")
    if owner is not None and "rankFloor" in keys:
        problems.append("`rankFloor` does not go with `owner=`; `rankVisible` does")
    if owner not in (None, "id") and owner not in fields:
        problems.append(f"`{owner}` is not a field{suggest(owner, fields)}")
    elif owner and owner in fields and fields[owner].type.name not in ("string", "any"):
        problems.append(f"`{owner}` holds a user's id, so it must be a string")
    if problems:
        declared.refuse(note.at, "row_authz_invalid", f"in @rowAuthz, {'; '.join(problems)}")
    for key in ("rankFloor", "unowned"):
        if key in keys:
            is_role(declared, note.at, keys[key])
    return RowAuthz(
        owner=owner,
        cluster_owner="clusterOwner" in keys,
        rank_floor=keys.get("rankFloor"),
        rank_visible="rankVisible" in keys,
        rank_strict="rankStrict" in keys,
        unowned=keys.get("unowned"),
    )


def is_role(declared: Declared, at: Token, role: str) -> bool:
    if role not in RANKS:
        message = f"there is no role `{role}`; the roles are {', '.join(RANKS)}"
        declared.refuse(at, "role_unknown", message)
    return role in RANKS


def admitted_roles(declared: Declared) -> frozenset[str] | None:
    """The roles that pass the declaration's gates, or None where it has none."""
    gates = []
    if (rank := declared.notes.get("requiresRank")) and is_role(declared, rank.at, rank.values[0]):
        gates.append(frozenset(role for role in RANKS if RANKS[role] >= RANKS[rank.values[0]]))
    if grant := declared.notes.get("requiresCapability"):
        verb, resource = grant.values[0], grant.values[-1]
        known = resource in GRANTS or resource.startswith("app:")
        if len(grant.values) == 2 and verb in VERBS and known:
            gates.append(GRANTS.get(resource, {}).get(verb, frozenset()) | {"owner"})
        else:
            message = (
                f"@requiresCapability takes a verb ({', '.join(VERBS)}), "
                f"then a resource ({', '.join(GRANTS)}, or app:<name>)"
            )
            declared.refuse(grant.at, "grant_unknown", message)
    return frozenset.intersection(*gates) if gates else None


def check_user_scope(
    declared: Declared, concept: Concept, picking: nodes.Expr, whole: Iterable[nodes.Expr]
) -> None:
    """Rows picked by whose they are must be picked by who is asking, unless `@public` says not.

    `picking` is a query's filter or an update's id, and `whole` every expression declared.
    """
    guards = ("public", "serverOnly", "requiresRank", "requiresCapability")
    if (
        concept.authz.owner
        or concept.authz.cluster_owner
        or any(g in declared.notes for g in guards)
    ):
        return
    if any(trees.dotted(part) == ("actor",) for expr in whole for part in trees.walk(expr)):
        return
    for part in trees.walk(picking):
        if not isinstance(part, nodes.Member) or part.name not in USER_SCOPE_FIELDS:
            continue
        if declared.kind == "mutation" or trees.dotted(part)[:1] != ("args",):
            message = (
                f"this picks rows by `{part.name}` without asking who calls: compare it with "
                "`actor.userId`, add a gate such as @requiresRank, or mark it @public"
            )
            declared.refuse(part.at, "user_scope_unguarded", message)
            return
