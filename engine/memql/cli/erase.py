"""`memql erase`."""

import sys
from typing import Annotated

import typer

from memql.cli.output import Json, print_json, print_table, tell
from memql.cli.remote import call_builtin
from memql.errors import Invalid

PLACES = {
    "versions": "versions",
    "webhooks": "webhooks",
    "outboxEntries": "outbox entries",
    "events": "events",
    "runs": "runs",
    "effects": "effects",
}


def command(
    concept: Annotated[str, typer.Argument(help="Such as v1:shop:customer.")],
    row_id: Annotated[str, typer.Argument(metavar="ID")],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    as_json: Json = False,
) -> None:
    """Remove a row's content for good, history and journals included. Needs an owner's key.

    Example: memql erase v1:shop:customer 42
    """
    if not (yes or _is_confirmed(f"Erase {row_id} of {concept} for good, with all its history?")):
        raise Invalid("not_confirmed", "nothing was erased; answer y, or give --yes")
    report = call_builtin("platform.erase", conceptId=concept, rowId=row_id)
    if as_json:
        print_json(report)
        return
    print(f"Erased {report['rowId']} of {report['conceptId']}.")
    print_table(("from", "count"), [(name, report[key]) for key, name in PLACES.items()])
    for run in report["cancelledRuns"]:
        tell(f"The run {run} had the row, and was cancelled.")
    for target in report["targets"]:
        tell(f"{target} will be told to retire its copy; check there that it is gone.")


def _is_confirmed(question: str) -> bool:
    """The question goes to standard error, which keeps --json clean. No input is a no."""
    print(question, "[y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
