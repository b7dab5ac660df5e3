"""`memql check`: the operator's verdict, with no cluster and no database."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from memql.cli.output import Json, Paths, print_json, print_table, tell
from memql.language.diagnostics import Refusal, render

if TYPE_CHECKING:
    from memql.resources.bundle import ConceptStatus
    from memql.resources.manifests import Manifests


@dataclass(frozen=True)
class _Verdict:
    manifests: "Manifests"
    refusals: Sequence[Refusal]
    warnings: Sequence[Refusal] = ()
    concepts: "Sequence[ConceptStatus]" = ()


def command(paths: Paths, as_json: Json = False) -> None:
    """Check domains and resources as the operator would. Exits 1 on a refusal.

    Example: memql check examples/shop
    """
    verdict = _judge(paths)
    if as_json:
        print_json(
            {
                "concepts": [concept.model_dump() for concept in verdict.concepts],
                "refusals": [_as_json(refusal) for refusal in verdict.refusals],
                "warnings": [_as_json(warning) for warning in verdict.warnings],
            }
        )
    else:
        _show(verdict)
    raise typer.Exit(1 if verdict.refusals else 0)


def _judge(paths: Sequence[Path]) -> _Verdict:
    from memql.resources.bundle import concept_statuses
    from memql.resources.manifests import Manifests, load
    from memql.resources.refusals import Refused
    from memql.runtime.admission import admit

    try:
        manifests = load(paths)
    except Refused as error:
        return _Verdict(Manifests(), error.refusals)
    admission = admit(None, manifests.bundles, manifests.connectors)

    def placed(connector: str, found: Refusal) -> Refusal:
        return manifests.documents["Connector", connector].refusal(
            found.code, found.message, "spec"
        )

    refusals = [found for _, some in sorted(admission.refusals.items()) for found in some]
    refusals += [
        placed(name, r) for name, some in admission.connector_refusals.items() for r in some
    ]
    warnings = [*admission.warnings, *starmap(placed, admission.connector_warnings.items())]
    concepts = concept_statuses(admission.program, manifests.bundles)
    return _Verdict(manifests, refusals, warnings, concepts)


def _as_json(refusal: Refusal) -> dict[str, object]:
    keys = ("code", "message", "domain", "file", "line", "column")
    return {key: getattr(refusal, key) for key in keys}


def _show(verdict: _Verdict) -> None:
    for label, found in (("warning", verdict.warnings), ("error", verdict.refusals)):
        for refusal in found:
            # With the path as it was given, an editor or a terminal can follow it.
            directory = verdict.manifests.directories.get(refusal.domain, refusal.domain)
            tell(f"{label}: {render(replace(refusal, domain=str(directory)))}")
    if verdict.refusals:
        tell(f"{len(verdict.refusals)} refused")
        return
    rows = [
        (c.id, c.data_state, c.data_origin, ",".join(c.data_mirrored_to)) for c in verdict.concepts
    ]
    print_table(("concept", "state", "origin", "mirrored to"), rows)
