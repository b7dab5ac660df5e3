"""Turns the namespace's resources into a proposed program, and has it judged."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from pydantic import ValidationError

from memql.language.diagnostics import Refusal
from memql.resources.base import Model, field_problems
from memql.resources.bundle import BundleSpec
from memql.resources.connector import ConnectorSpec
from memql.resources.refusals import Refused, refusal
from memql.runtime.admission import Admission, admit
from memql.store.programs import ProgramSource
from memql_operator.kube import Object
from memql_operator.snapshot import Snapshot

Spec = TypeVar("Spec", bound=Model)


@dataclass
class Proposal:
    domains: dict[str, dict[str, str]] = field(default_factory=dict)
    claims: dict[str, str] = field(default_factory=dict)
    """From each Bundle to its domain. No two have the same one."""
    former: dict[str, str] = field(default_factory=dict)
    """From each Bundle to the domain that it had, where that is not its claim."""
    connectors: dict[str, ConnectorSpec] = field(default_factory=dict)
    bundle_refusals: dict[str, list[Refusal]] = field(default_factory=dict)
    connector_refusals: dict[str, list[Refusal]] = field(default_factory=dict)
    """Of the resources that could not even be proposed, by name."""


def propose(snapshot: Snapshot) -> Proposal:
    proposal = Proposal()
    _propose_bundles(proposal, snapshot)
    for name, connector in snapshot.connectors.items():
        try:
            proposal.connectors[name] = spec_of(ConnectorSpec, connector)
        except Refused as error:
            proposal.connector_refusals[name] = list(error.refusals)
    return proposal


def judge(proposal: Proposal, accepted: ProgramSource) -> Admission:
    """A resource that is refused, for whatever reason, keeps what it had in the program."""
    connectors = dict(proposal.connectors)
    for name in proposal.connector_refusals:
        with contextlib.suppress(ValidationError):
            connectors[name] = ConnectorSpec.model_validate(accepted.connectors.get(name))

    def admit_keeping(kept: set[str]) -> Admission:
        domains = {name: files for name, files in accepted.domains.items() if name in kept}
        return admit(accepted, {**domains, **proposal.domains}, connectors)

    kept = set(proposal.claims.values())
    admission = admit_keeping(kept)
    unmoved = {
        domain
        for bundle, domain in proposal.former.items()
        if proposal.claims.get(bundle) not in admission.source.domains
    }
    return admit_keeping(kept | unmoved) if unmoved else admission


def _propose_bundles(proposal: Proposal, snapshot: Snapshot) -> None:
    config_maps = {name: body.get("data", {}) for name, body in snapshot.config_maps.items()}
    held = {name: body.get("status", {}).get("domain") for name, body in snapshot.bundles.items()}
    holders = {domain: name for name, domain in held.items() if domain}
    for name in oldest_first(snapshot.bundles):
        try:
            spec = spec_of(BundleSpec, snapshot.bundles[name])
            domain = spec.domain_of(name)
            if (holder := holders.setdefault(domain, name)) != name:
                message = (
                    f"the Bundle {holder} has the domain {domain}; "
                    "delete one of the two, or set another spec.domain"
                )
                raise Refused([refusal("domain_claimed", message)])
            proposal.claims[name] = domain
            proposal.domains[domain] = spec.source(config_maps)
        except Refused as error:
            proposal.bundle_refusals[name] = list(error.refusals)
        if holders.get(held[name]) == name and held[name] != proposal.claims.get(name):
            proposal.former[name] = held[name]


def oldest_first(bodies: Mapping[str, Object]) -> list[str]:
    return sorted(bodies, key=lambda name: (bodies[name]["metadata"]["creationTimestamp"], name))


def spec_of(model: type[Spec], body: Object) -> Spec:
    try:
        return model.model_validate(body["spec"])
    except ValidationError as error:
        problems = field_problems(error, "spec")
        raise Refused([refusal("resource_invalid", str(p)) for p in problems]) from None
