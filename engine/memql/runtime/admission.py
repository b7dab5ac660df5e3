"""Decides which proposed domains and connectors make up the next program. It does no I/O."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Final, Literal, NamedTuple, TypeAlias

from pydantic import ValidationError

from memql.connectors import registry
from memql.core import core_domains
from memql.errors import Invalid
from memql.language.checker import Checked, check
from memql.language.diagnostics import Refusal
from memql.language.program import Program
from memql.resources.connector import ConnectorSpec
from memql.resources.refusals import Refused, refusal
from memql.resources.views import view_refusals
from memql.store.programs import ProgramSource
from memql.sync.contract import concepts_naming

Faults: TypeAlias = dict[str, list[Refusal]]
"""By domain."""

KEPT_VERDICTS: Final = 4
SYNTAX_CODES: Final = ("syntax_error", "concept_unparsed")


@dataclass(frozen=True)
class Admission:
    source: ProgramSource
    program: Program
    refusals: Faults
    """A domain that is here keeps the source that it had, if it had one."""
    connector_refusals: dict[str, list[Refusal]]
    warnings: Sequence[Refusal]
    connector_warnings: dict[str, Refusal]


def compile_source(source: ProgramSource) -> Program:
    """Raises `Refused`."""
    checked = _check(source)
    if checked.program is None:
        raise Refused(checked.refusals)
    return checked.program


def admit(
    accepted: ProgramSource | None,
    domains: Mapping[str, Mapping[str, str]],
    connectors: Mapping[str, ConnectorSpec],
) -> Admission:
    """Takes as much of the proposal as it can without breaking what was accepted.

    What the proposal leaves out is removed, unless an accepted domain needs it: then it stays, and
    that domain is told. Raises `Refused` only if this build refuses the accepted source itself and
    the proposal does not mend it.
    """
    accepted = accepted or ProgramSource()
    connector_refusals = {
        name: [problem] for name, spec in connectors.items() if (problem := _unusable(name, spec))
    }
    usable = {name: spec for name, spec in connectors.items() if name not in connector_refusals}
    declared = {name: spec for name, spec in accepted.connectors.items() if name in connectors}
    declared |= {name: spec.as_json() for name, spec in usable.items()}

    search = _Search(accepted, ProgramSource(domains, declared))
    search.run()
    checked = search.verdict(search.source)
    if checked.program is None:
        raise Refused(search.verdict(search.proposed).refusals or checked.refusals)

    # A spec that does not fit still declares its name, so Bundles can arrive after it.
    program, specs = checked.program, dict(search.source.connectors)
    connector_warnings = {}
    for name, spec in usable.items():
        if problems := registry.problems(name, spec, program):
            connector_refusals[name] = [refusal("connector_invalid", text) for text in problems]
            if _fits(name, accepted, program):
                specs[name] = {**accepted.connectors[name], "paused": spec.paused}
        elif neglect := _neglect(name, spec, program):
            connector_warnings[name] = neglect
    source = ProgramSource(search.source.domains, specs)
    return Admission(
        source, program, search.refusals(), connector_refusals, checked.warnings, connector_warnings
    )


def _neglect(name: str, spec: ConnectorSpec, program: Program) -> Refusal | None:
    """A mirror that nobody fills reads as empty, and an outbox that nobody drains only grows."""
    naming = concepts_naming(name, program)
    served = {domain.concept for domain in registry.connector_type(spec.type).domains(spec, naming)}
    left = ", ".join(sorted(naming.keys() - served))
    message = f"nothing syncs {left}; add a domain for it to the Connector {name}"
    return refusal("concept_not_synced", message) if left else None


def _check(source: ProgramSource) -> Checked:
    names = {*source.connectors, *registry.declared_by_build()}
    checked = check(source.domains, core=core_domains(), connectors=names)
    if checked.program and (refusals := view_refusals(source.domains, checked.program)):
        return replace(checked, program=None, refusals=refusals)
    return checked


def _unusable(name: str, spec: ConnectorSpec) -> Refusal | None:
    if name == "memql":
        return refusal("connector_invalid", "the name memql means this system; choose another")
    try:
        registry.connector_type(spec.type)
    except Invalid as error:
        return refusal(error.code, error.message)
    return None


def _fits(name: str, source: ProgramSource, program: Program) -> bool:
    try:
        spec = ConnectorSpec.model_validate(source.connectors.get(name))
    except ValidationError:
        return False
    return not (_unusable(name, spec) or registry.problems(name, spec, program))


class _Change(NamedTuple):
    kind: Literal["domain", "connector"]
    name: str


class _Search:
    """Moves `source` towards `proposed`, by steps that each leave it free of refusals."""

    def __init__(self, accepted: ProgramSource, proposed: ProgramSource) -> None:
        self.proposed = proposed
        # Declaring a connector breaks nothing, so only removing one is a step.
        self.source = ProgramSource(
            accepted.domains, {**accepted.connectors, **proposed.connectors}
        )
        self._verdicts: dict[str, Checked] = {}
        self._alone: dict[_Change, Faults] = {}

    def run(self) -> None:
        group = self._pending()
        while group:
            together = faults = self._take(group)
            rest = group
            while faults and (
                blamed := {c for c in rest if c.kind == "domain" and c.name in faults}
            ):
                rest = rest - blamed
                faults = self._take(rest) if rest else {}
            for change in sorted(group & self._pending()):
                self._alone[change] = self._take({change})
            if not group <= self._pending():  # a step was taken, which may have cleared a way
                group = self._pending()
                continue
            # Changes that need each other may have been held back by one that fails either way.
            hopeless = {c for c in group if _flat(self._alone[c]) & _flat(together)}
            group = group - hopeless if hopeless else set()

    def refusals(self) -> Faults:
        pending = self._pending()
        if not pending:
            return {}
        together = self._faults(self.proposed)
        # Those that still need something deleted, which has no status of its own to say so.
        refusals = self._faults(self._applied(filter(self._is_removal, pending)))
        for change in pending:
            if not self._is_removal(change):
                alone = self._alone[change]
                own = together.get(change.name) or alone.get(change.name)
                refusals[change.name] = own or _breakage(change.name, alone)
        return refusals

    def verdict(self, source: ProgramSource) -> Checked:
        checked = self._verdicts.pop(source.digest, None) or _check(source)
        self._verdicts[source.digest] = checked
        if len(self._verdicts) > KEPT_VERDICTS:
            del self._verdicts[next(iter(self._verdicts))]
        return checked

    def _take(self, changes: Collection[_Change]) -> Faults:
        """Makes the changes, unless there is something to return."""
        candidate = self._applied(changes)
        faults = self._faults(candidate)
        if not faults:
            # What lingers for the sake of accepted source is not there for new source to use.
            bare = self._applied({*changes, *filter(self._is_removal, self._pending())})
            faults = {
                domain: found
                for domain, found in self._faults(bare).items()
                if _Change("domain", domain) in changes
            }
        if not faults:
            self.source = candidate
        return faults

    def _pending(self) -> set[_Change]:
        now, wanted = self.source.domains, self.proposed.domains
        edited = (name for name in {*now, *wanted} if now.get(name) != wanted.get(name))
        removed = self.source.connectors.keys() - self.proposed.connectors.keys()
        return {
            *(_Change("domain", d) for d in edited),
            *(_Change("connector", c) for c in removed),
        }

    def _is_removal(self, change: _Change) -> bool:
        return change.kind == "connector" or change.name not in self.proposed.domains

    def _applied(self, changes: Iterable[_Change]) -> ProgramSource:
        domains, connectors = dict(self.source.domains), dict(self.source.connectors)
        for change in changes:
            if change.kind == "connector":
                del connectors[change.name]
            elif self._is_removal(change):
                del domains[change.name]
            else:
                domains[change.name] = self.proposed.domains[change.name]
        return ProgramSource(domains, connectors)

    def _faults(self, source: ProgramSource) -> Faults:
        faults = defaultdict(list)
        # What did not parse comes first, since it is the likely cause of the rest.
        refusals = self.verdict(source).refusals
        for found in sorted(refusals, key=lambda found: found.code not in SYNTAX_CODES):
            faults[found.domain].append(found)
        return dict(faults)


def _flat(faults: Faults) -> set[Refusal]:
    return {found for refusals in faults.values() for found in refusals}


def _breakage(domain: str, faults: Faults) -> list[Refusal]:
    return [
        replace(
            found,
            code="dependent_broken",
            message=f"this change to {domain} would break {found.domain}: {found.message}; "
            f"change {found.domain} first, or both together",
        )
        for refusals in faults.values()
        for found in refusals
    ]
