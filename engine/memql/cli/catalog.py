"""`memql catalog`."""

from pathlib import Path
from typing import Annotated

import typer

from memql.cli.output import Json, print_records, print_result
from memql.cli.remote import call_builtin

app = typer.Typer(help="Keep the approved automations that goals reuse, with no model.")
COLUMNS = {
    "id": "entryId",
    "name": "name",
    "status": "status",
    "proposed by": "proposedBy",
    "statement": "statement",
}


@app.command()
def add(
    statement: Annotated[str | None, typer.Argument(help="The goal that it serves.")] = None,
    template: Annotated[str | None, typer.Option(help="An installed @template.")] = None,
    source: Annotated[
        Path | None, typer.Option(help="Or a file with imports and one @template automation.")
    ] = None,
    goal: Annotated[
        str | None, typer.Option(metavar="ID", help="Or the source that this goal wrote.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Propose an automation. It counts once a developer or an owner approves it.

    Example: memql catalog add "list the sold-out products" --template shop.soldOutReport
    """
    from memql.resources.documents import read_text

    what = {"template": template, "source": source and read_text(source), "goalId": goal}
    entry = call_builtin("work.proposeAutomation", statement=statement, **what)
    said = f"Proposed {entry['name']}. To admit it: memql approval approve {entry['approvalId']}"
    print_result(entry, as_json, said)


@app.command("list")
def list_entries(as_json: Json = False) -> None:
    """Show the catalog, and the proposals that you made or may decide.

    Example: memql catalog list
    """
    entries = call_builtin("work.listCatalog")
    print_records(entries, as_json, COLUMNS)


@app.command()
def remove(entry_id: Annotated[str, typer.Argument(metavar="ID")], as_json: Json = False) -> None:
    """Take an entry or a proposal out.

    Example: memql catalog remove 9c41d07be52a3e86
    """
    removed = call_builtin("work.removeFromCatalog", entryId=entry_id)
    print_result(removed, as_json, f"Removed {entry_id}.")
