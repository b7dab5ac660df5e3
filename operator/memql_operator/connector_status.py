"""Renders a Connector's status."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Final

from memql.language.diagnostics import Refusal
from memql.resources.connector import ConnectorStatus, DomainStatus
from memql.roles import BFF, DRAIN
from memql.runtime.admission import Admission
from memql.store.programs import ProgramSource
from memql_operator.conditions import Finding, Reason, conditions
from memql_operator.credentials import Credentials
from memql_operator.fleet import Fleet
from memql_operator.kube import Object, condition_of, name_of
from memql_operator.records import HEALTH_SECONDS

PAUSED: Final = Finding(Reason.PAUSED, "spec.paused is set; writes and webhooks wait")


def connector_status(
    connector: Object,
    refusals: Sequence[Refusal],
    credentials: Credentials | None,
    admission: Admission,
    fleet: Fleet,
    domains: Sequence[DomainStatus],
    now: str,
) -> ConnectorStatus:
    """There are no `credentials` where no spec of this Connector was ever usable."""
    name = name_of(connector)
    paused = PAUSED if connector["spec"].get("paused") else None
    refused = Finding(Reason.REFUSED, "; ".join(refusal.message for refusal in refusals))
    failing = [d for d in domains if d.last_error] if _has_settled(connector, now) else []
    if credentials is None:
        ready = bound = refused
    else:
        unbound = credentials.lack or _bind_failure(name, fleet)
        bound = unbound or Finding(Reason.CREDENTIALS_FOUND, "it has the credentials that it needs")
        ready = (
            (refused if refusals else None)
            or unbound
            or _delay(name, credentials, admission.source, fleet)
            or Finding(Reason.SERVING, "paused" if paused else _activity(failing))
        )
    warning = admission.connector_warnings.get(name)
    neglect = Finding(Reason.CONCEPT_NOT_SYNCED, warning.message) if warning else None
    # While it is not ready, the errors only repeat why.
    errors = _errors(failing) if failing and ready.reason == Reason.SERVING else None
    flags = {"Paused": paused, "Degraded": fleet.trouble(DRAIN, name) or neglect or errors}
    return ConnectorStatus(
        observed_generation=connector["metadata"]["generation"],
        conditions=conditions(connector, now, {"Ready": ready, "Bound": bound}, flags),
        domains=list(domains),
    )


def _has_settled(connector: Object, now: str) -> bool:
    """Health is read now and then, so just after a repair it still has the error that is gone."""
    ready = condition_of(connector, "Ready")
    if ready.get("status") != "True":
        return False
    since = datetime.fromisoformat(now) - datetime.fromisoformat(ready["lastTransitionTime"])
    return since > timedelta(seconds=HEALTH_SECONDS)


def _activity(failing: Sequence[DomainStatus]) -> str:
    concepts = ", ".join(domain.concept_id for domain in failing)
    return f"errors in {concepts}; see its Degraded condition" if failing else "syncing"


def _errors(failing: Sequence[DomainStatus]) -> Finding:
    errors = dict.fromkeys(str(domain.last_error) for domain in failing)  # an outage is in each
    return Finding(Reason.SYNC_FAILING, "; ".join(errors))


def _bind_failure(name: str, fleet: Fleet) -> Finding | None:
    if not fleet.has_current_secrets(DRAIN, name):  # an old pod's complaint may be out of date
        return None
    causes = (replica.unbound for replica in fleet.at_work(DRAIN, name))
    return next((Finding(Reason.BIND_FAILED, cause) for cause in causes if cause), None)


def _delay(
    name: str, credentials: Credentials, source: ProgramSource, fleet: Fleet
) -> Finding | None:
    if absence := fleet.absence(DRAIN, name) or fleet.absence(BFF):
        return absence
    if not fleet.has_current_secrets(DRAIN, name):
        return Finding(Reason.PROGRESSING, "waiting for a drain pod with the current Secret")
    if not fleet.serves(lambda served: served.connectors.get(name), source):
        return Finding(Reason.PROGRESSING, "waiting for the engines to load it")
    if not fleet.verifies(name, credentials.webhook_keys):
        return Finding(Reason.PROGRESSING, "waiting for bff to get its webhook keys")
    return None
