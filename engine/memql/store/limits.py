"""What a key that is read-only, or limited to some domains, may do. Anything else is refused."""

from typing import Final

from memql.errors import Forbidden
from memql.language.actors import Actor
from memql.language.constructs import Builtin, Construct, Logic, Query

# By executor, since a bundle can give any of them a second name in its own domain.
READING: Final = {
    "workListCatalog",
    *("dataOrigins", "datasyncStatus", "datasyncJob", "datasyncListRejected", "datasyncListOutbox"),
    *("workflowsListRuns", "workflowsShowRun", "workflowsListAutomations"),
    *("artifactsList", "artifactsShow", "pipelinesList", "pipelinesShow", "pipelinesLog"),
    *("effectsList", "effectsShow", "effectsListWorkers", "datasyncRestoreStatus"),
    *("approvalsList", "approvalsShow", "revisionsShow", "releasesShow"),
}
"""The builtins that change nothing."""
CONFINED: Final = {
    *("workflowsInstallAutomation", "workflowsListAutomations", "workflowsRemoveAutomation"),
    *("workflowsClaimCooldown", "modelsAsk"),
    *("approvalsList", "approvalsShow", "approvalsApprove", "approvalsReject"),
    *("revisionsRead", "revisionsPropose", "revisionsShow", "revisionsCancel"),
    *("revisionFacts", "revisionDraft", "revisionApply", "approvalsAwait"),
}
"""The builtins that neither show nor change what belongs to a domain out of the key's reach."""
INHERITING: Final = {
    *("workCreateGoal", "workPursue", "workListGoals", "workShowGoal", "workCancelGoal"),
}
"""The builtins of goals, which keep to the limits of the key that asked."""


def admit_construct(construct: Construct, actor: Actor) -> None:
    """A core construct serves every domain, so it is judged only by what it goes on to touch."""
    if construct.origin != "core":
        admit_domain(construct.domain, construct.name, actor)
    if not isinstance(construct, Builtin):
        if not isinstance(construct, Query | Logic):
            admit_change(f"call {construct.name}", actor)
        return
    if construct.executor in INHERITING:
        return
    if construct.executor not in READING:
        admit_change(f"call {construct.name}", actor)
    if construct.executor not in CONFINED:
        admit_every_domain(construct.name, actor)


def admit_every_domain(subject: str, actor: Actor) -> None:
    if actor.domains is not None:
        raise _outside(f"{subject} reaches every domain", actor.domains)


def admit_domain(domain: str, subject: str, actor: Actor) -> None:
    if actor.domains is not None and domain not in actor.domains:
        raise _outside(f"{subject} belongs to the domain {domain}", actor.domains)


def admit_change(act: str, actor: Actor) -> None:
    if actor.read_only:
        raise Forbidden("key_read_only", f"this key is read-only, so it cannot {act}")


def require_unlimited(actor: Actor, act: str) -> None:
    if actor.is_limited:
        message = f"{act} needs a key that is neither read-only nor limited to some domains"
        raise Forbidden("key_limited", message)


def _outside(cause: str, domains: tuple[str, ...]) -> Forbidden:
    return Forbidden("domain_forbidden", f"{cause}; this key is limited to {', '.join(domains)}")
