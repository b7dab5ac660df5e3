"""Turns the namespace's ApiKeys into declarations, and renders their status."""

from collections.abc import Mapping

from memql.language.diagnostics import Refusal
from memql.resources.api_key import (
    SECRET_MISSING,
    ApiKeySpec,
    ApiKeyStatus,
    Declarations,
    declarations,
)
from memql.resources.refusals import Refused, refusal
from memql_operator.conditions import Finding, Reason, conditions
from memql_operator.installation import Installation
from memql_operator.kube import Object
from memql_operator.proposals import oldest_first, spec_of
from memql_operator.snapshot import Snapshot

REASONS: Mapping[str, Reason] = {
    SECRET_MISSING: Reason.SECRET_MISSING,
    "secret_incomplete": Reason.SECRET_INCOMPLETE,
    "secret_reserved": Reason.SECRET_RESERVED,
}


def declared_keys(installation: Installation, snapshot: Snapshot) -> Declarations:
    specs, refusals = {}, {}
    for name in oldest_first(snapshot.api_keys):
        try:
            spec = spec_of(ApiKeySpec, snapshot.api_keys[name])
        except Refused as error:
            refusals[name] = error.refusals[0]
            continue
        if (secret := spec.secret_ref.name) in installation.own_secrets:
            message = f"the Secret {secret} belongs to the installation; give the ApiKey its own"
            refusals[name] = refusal("secret_reserved", message)
        else:
            specs[name] = spec
    found = declarations(specs, snapshot.secret)
    found.refusals |= refusals
    return found


def api_key_status(body: Object, outcome: str | Refusal, now: str) -> ApiKeyStatus:
    """`outcome` is the key's id, or why it has none."""
    if isinstance(outcome, Refusal):
        key_id, ready = None, Finding(REASONS.get(outcome.code, Reason.REFUSED), outcome.message)
    else:
        key_id, ready = outcome, Finding(Reason.SERVING, f"accepted as the key {outcome}")
    return ApiKeyStatus(
        observed_generation=body["metadata"]["generation"],
        conditions=conditions(body, now, {"Ready": ready}, {}),
        id=key_id,
    )
