"""`memql revision`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from memql.cli.output import Json, print_json, print_records, print_table, tell
from memql.cli.remote import call_builtin, remotely, watch
from memql.language.values import Payload, text

app = typer.Typer(help="Propose a change to a row's text, to be written once it is approved.")

Concept = Annotated[str, typer.Argument(metavar="CONCEPT", help="Such as v1:wiki:page.")]
RowId = Annotated[str, typer.Argument(metavar="ID")]
Field = Annotated[str, typer.Argument(metavar="FIELD")]
RevisionId = Annotated[str, typer.Argument(metavar="ID")]
COLUMNS = {
    "id": "id",
    "status": "status",
    "concept": "conceptId",
    "row": "rowId",
    "field": "field",
    "by": "proposedBy",
}


@app.command()
def read(concept: Concept, row_id: RowId, field: Field, as_json: Json = False) -> None:
    """Print a document's text, and say which version it is.

    Example: memql revision read v1:wiki:page returns body > returns.md
    """
    document = call_builtin("platform.readDocument", conceptId=concept, rowId=row_id, field=field)
    if as_json:
        print_json(document)
    else:
        tell(f"This is version {document['version']}.")  # first: the text may end in mid-line
        sys.stdout.write(document["text"])


@app.command()
def propose(
    concept: Concept,
    row_id: RowId,
    field: Field,
    expected_version: Annotated[int, typer.Option(min=1, help="The version that you read.")],
    file: Annotated[Path | None, typer.Option(help="Holds the whole new text.")] = None,
    instruction: Annotated[str | None, typer.Option(help="What should change, and why.")] = None,
    reviewer: Annotated[list[str] | None, typer.Option(help="A user to ask. Repeatable.")] = None,
    recipe: Annotated[str | None, typer.Option(help="A template to use instead.")] = None,
    as_json: Json = False,
) -> None:
    """Propose a revision, and wait until it is with its reviewers.

    Example: memql revision propose v1:wiki:page returns body --expected-version 3 --file returns.md
    """
    place = {"conceptId": concept, "rowId": row_id, "field": field}
    revision = call_builtin(
        "platform.proposeRevision",
        **place,
        expectedVersion=expected_version,
        text=_new_text(file, place) if file else None,
        instruction=instruction,
        reviewers=reviewer,
        recipe=recipe,
    )
    states = watch("platform.showRevision", revisionId=revision["id"])
    revision = next(state for state in states if state["status"] != "working")
    _print(revision, as_json)
    if revision["status"] not in ("waiting", "applied"):
        raise typer.Exit(1)


@app.command("list")
def list_revisions(
    status: Annotated[str | None, typer.Option(help="Such as waiting or conflict.")] = None,
    as_json: Json = False,
) -> None:
    """Show your 50 newest revisions. An owner sees everyone's.

    Example: memql revision list --status waiting
    """
    rows = remotely(lambda client: client.query("platform.revisions", status=status))
    revisions = [{"id": row["id"], **row["payload"]} for row in rows]
    print_records(revisions, as_json, COLUMNS)


@app.command()
def show(revision_id: RevisionId, as_json: Json = False) -> None:
    """Show how a revision stands.

    Example: memql revision show 7d20c5e1a94b3f68
    """
    _print(call_builtin("platform.showRevision", revisionId=revision_id), as_json)


@app.command()
def cancel(revision_id: RevisionId, as_json: Json = False) -> None:
    """End a revision that has not been applied.

    Example: memql revision cancel 7d20c5e1a94b3f68
    """
    _print(call_builtin("platform.cancelRevision", revisionId=revision_id), as_json)


def _new_text(file: Path, place: Payload) -> str:
    """With the document's own line ends, whatever the editor saved, so only edits differ."""
    from memql.resources.documents import read_text

    new, current = read_text(file), call_builtin("platform.readDocument", **place)["text"]
    return new.replace("\n", "\r\n") if 2 * current.count("\r\n") > current.count("\n") else new


def _print(revision: Payload, as_json: bool) -> None:
    if as_json:
        print_json(revision)
        return
    awaiting = revision.pop("awaiting")
    print_table(("field", "value"), ((name, text(revision[name])) for name in sorted(revision)))
    for approval in awaiting:
        print(f"\nIt waits for a reviewer: memql approval show {approval}")
