"""Renders a Bundle's status."""

from typing import Final

from memql.language.constructs import ScheduleTrigger
from memql.language.diagnostics import Refusal
from memql.resources.bundle import BundleStatus, RefusalStatus, ScheduleStatus, concept_statuses
from memql.resources.refusals import summarize
from memql.roles import BFF
from memql.runtime.admission import Admission
from memql_operator.conditions import LONGEST_MESSAGE, Finding, Reason, conditions
from memql_operator.fleet import Fleet
from memql_operator.kube import Object, name_of
from memql_operator.proposals import Proposal
from memql_operator.sql_views import Views
from memql_operator.workloads import placed_roles

MOST_REFUSALS: Final = 100
"""A status shares the object's size limit with the source."""


def bundle_status(
    bundle: Object, proposal: Proposal, admission: Admission, fleet: Fleet, now: str, views: Views
) -> BundleStatus:
    name, source, program = name_of(bundle), admission.source, admission.program
    claim = proposal.claims.get(name)
    refusals = proposal.bundle_refusals.get(name) or admission.refusals.get(claim or "", [])
    domain = next((d for d in (claim, proposal.former.get(name)) if d in source.domains), claim)
    files = source.domains.get(domain or "")
    digest = source.digest_of(domain) if domain and files else None
    in_sql = views.finding(domain, digest)
    concepts = concept_statuses(program, [domain])
    roles = sorted({BFF, *(placed_roles(program, domain) if domain else ())})

    if refusals or domain is None:
        kept = "; the last accepted source is still served" if files else ""
        ready = Finding(Reason.REFUSED, summarize(refusals) + kept)
    elif absence := next(filter(None, map(fleet.absence, roles)), None):
        ready = absence
    elif not fleet.serves(lambda served: served.domains.get(domain), source):
        ready = Finding(Reason.PROGRESSING, "waiting for the engines to load it")
    elif in_sql and in_sql.reason is Reason.PROGRESSING:
        ready = in_sql
    else:
        plural = "" if len(concepts) == 1 else "s"
        ready = Finding(Reason.SERVING, f"serving {len(concepts)} concept{plural}")
    trouble = next(filter(None, map(fleet.trouble, roles)), None)
    judged = {"Ready": ready, "ViewsReady": in_sql} if in_sql else {"Ready": ready}

    return BundleStatus(
        observed_generation=bundle["metadata"]["generation"],
        conditions=conditions(bundle, now, judged, {"Degraded": trouble}),
        domain=domain,
        digest=digest,
        reader_role=views.role if in_sql else None,
        concepts=concepts,
        schedules=[
            ScheduleStatus(name=a.name, schedule=t.cron, node=t.node, lease=t.lease)
            for a in program.automations.values()
            if a.domain == domain and not a.disabled and isinstance(t := a.trigger, ScheduleTrigger)
        ],
        refusals=[_refusal(refusal, claim) for refusal in refusals[:MOST_REFUSALS]],
    )


def _refusal(refusal: Refusal, domain: str | None) -> RefusalStatus:
    own = refusal.domain in ("", domain)
    return RefusalStatus(
        code=refusal.code,
        message=refusal.message[:LONGEST_MESSAGE],
        file=refusal.file if own else f"../{refusal.domain}/{refusal.file}",
        line=refusal.line,
        column=refusal.column,
    )
