"""`memql check`: the operator's verdict, offline or against a running installation."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from memql.cli.output import Json, Paths, print_json, print_table, tell
from memql.language.diagnostics import Refusal, render
from memql.language.values import Payload

if TYPE_CHECKING:
    from memql.language.program import Program
    from memql.resources.manifests import Manifests

PLACE = ("domain", "file", "line", "column")


@dataclass(frozen=True)
class _Verdict:
    manifests: "Manifests"
    refusals: Sequence[Refusal]
    warnings: Sequence[Refusal] = ()
    concepts: Sequence[Payload] = ()
    impact: Payload = field(default_factory=dict)
    """On a running installation: `changes` and `rows`."""
    program: "Program | None" = None
    """Offline, what was accepted."""

    def adding(self, refusals: Sequence[Refusal], warnings: Sequence[Refusal]) -> "_Verdict":
        return replace(
            self, refusals=[*self.refusals, *refusals], warnings=[*self.warnings, *warnings]
        )


def command(
    paths: Paths,
    against: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="Report what applying them would do there. MEMQL_KEY must be an owner's.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Check domains and resources as the operator would. Exits 1 on a refusal.

    Example: memql check examples/shop
    """
    verdict = _judge(paths, against)
    if as_json:
        print_json(
            {
                "concepts": verdict.concepts,
                "refusals": [_as_json(refusal) for refusal in verdict.refusals],
                "warnings": [_as_json(warning) for warning in verdict.warnings],
                **verdict.impact,
            }
        )
    else:
        _show(verdict)
    raise typer.Exit(1 if verdict.refusals else 0)


def _judge(paths: Sequence[Path], against: str | None) -> _Verdict:
    from memql.resources.manifests import Manifests, load
    from memql.resources.refusals import Refused

    if against == "":
        raise typer.BadParameter("it is empty; give the API's URL", param_hint="--against")
    try:
        manifests = load(paths)
    except Refused as error:
        return _Verdict(Manifests(), error.refusals)
    verdict = _judge_there(manifests, against) if against else _judge_here(manifests)
    verdict = verdict.adding(*manifests.key_faults(manifests.declared_keys().refusals))
    if manifests.pipelines or manifests.pipeline_runs:
        from memql.pipelines.declared import judge

        verdict = verdict.adding(*judge(manifests, verdict.program))
    return verdict


def _judge_here(manifests: "Manifests") -> _Verdict:
    from memql.resources.bundle import concept_statuses
    from memql.runtime.admission import admit

    def placed(connector: str, found: Refusal) -> Refusal:
        return _at_connector(manifests, connector, found)

    admission = admit(None, manifests.bundles, manifests.connectors)
    refusals = [found for _, some in sorted(admission.refusals.items()) for found in some]
    refusals += [
        placed(name, r) for name, some in admission.connector_refusals.items() for r in some
    ]
    warnings = [*admission.warnings, *starmap(placed, admission.connector_warnings.items())]
    concepts = concept_statuses(admission.program, manifests.bundles)
    shown = [concept.model_dump() for concept in concepts]
    return _Verdict(manifests, refusals, warnings, shown, program=admission.program)


def _judge_there(manifests: "Manifests", url: str) -> _Verdict:
    from memql.cli.impact import ask
    from memql.cli.remote import remotely

    def placed(given: Payload) -> Refusal:
        found = Refusal(*(given[key] for key in ("code", "message", *PLACE, "sourceLine")))
        return _at_connector(manifests, name, found) if (name := given["connector"]) else found

    answer = remotely(lambda client: ask(client, manifests), url)
    refusals, warnings = (list(map(placed, answer[key])) for key in ("refusals", "warnings"))
    impact = {"changes": answer["changes"], "rows": answer["rows"]}
    return _Verdict(manifests, refusals, warnings, answer["concepts"], impact)


def _at_connector(manifests: "Manifests", name: str, found: Refusal) -> Refusal:
    if document := manifests.documents.get(("Connector", name)):
        return document.refusal(found.code, found.message, "spec")
    return replace(found, message=f"the running Connector {name}: {found.message}")


def _as_json(refusal: Refusal) -> dict[str, object]:
    return {key: getattr(refusal, key) for key in ("code", "message", *PLACE)}


def _show(verdict: _Verdict) -> None:
    if verdict.impact and (verdict.impact["changes"] or not verdict.refusals):
        from memql.cli.impact import show

        show(**verdict.impact)
    for label, found in (("warning", verdict.warnings), ("error", verdict.refusals)):
        for refusal in found:
            # With the path as it was given, an editor or a terminal can follow it.
            directory = verdict.manifests.directories.get(refusal.domain, refusal.domain)
            tell(f"{label}: {render(replace(refusal, domain=str(directory)))}")
    if verdict.refusals:
        tell(f"{len(verdict.refusals)} refused")
    elif not (verdict.impact or verdict.concepts):
        tell("Nothing is refused.")
    elif not verdict.impact:
        rows = [
            (c["id"], c["dataState"], c["dataOrigin"], ",".join(c["dataMirroredTo"]))
            for c in verdict.concepts
        ]
        print_table(("concept", "state", "origin", "mirrored to"), rows)
