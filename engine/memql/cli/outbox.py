"""`memql outbox`."""

from typing import TYPE_CHECKING, Annotated

import typer

from memql.cli.output import Json, print_records, print_result, tell
from memql.cli.remote import call_builtin, remotely
from memql.errors import Invalid, MemqlError
from memql.language.values import Payload

if TYPE_CHECKING:
    from memql.client import Client

app = typer.Typer(help="See the changes on their way out, and decide about dead letters.")

Ids = Annotated[list[str] | None, typer.Argument(metavar="[ID]...", show_default=False)]
All = Annotated[bool, typer.Option("--all", help="Every dead entry that the filters match.")]
Connector = Annotated[str | None, typer.Option("--connector", "--target", help="Only this one's.")]
Concept = Annotated[str | None, typer.Option(help="Only this concept's, such as v1:shop:price.")]

COLUMNS = {
    "id": "id",
    "target": "target",
    "concept": "conceptId",
    "row": "rowRef",
    "version": "version",
    "status": "status",
    "attempts": "attempts",
    "last error": "lastError",
}


@app.command("list")
def list_entries(
    connector: Connector = None,
    concept: Concept = None,
    status: Annotated[
        str | None,
        typer.Option(help="pending, delivering, failed, dead, discarded, superseded or delivered."),
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="The most to show.")] = 1000,
    as_json: Json = False,
) -> None:
    """Show the entries that have not been delivered, dead ones first.

    Example: memql outbox list --status dead
    """
    args = {"connector": connector, "conceptId": concept, "status": status, "limit": limit}
    entries = call_builtin("platform.datasyncListOutbox", **args)
    if as_json or entries:
        print_records(entries, as_json, COLUMNS)
    else:
        tell(f"No entry is {status}." if status else "No entry is waiting.")
    if len(entries) == limit:
        tell(f"These are the first {limit}; raise --limit for more.")


@app.command()
def retry(
    ids: Ids = None,
    every: All = False,
    connector: Connector = None,
    concept: Concept = None,
    as_json: Json = False,
) -> None:
    """Send dead entries again. One whose row has changed since is superseded instead.

    Example: memql outbox retry --all --connector warehouse
    """
    args = {"connector": connector, "conceptId": concept}
    counts = _decide("platform.datasyncRetryOutboxEntry", ids, every, args)
    said = f"Retried {counts['retried']}; superseded {counts['superseded']}."
    print_result(counts, as_json, said)


@app.command()
def discard(
    ids: Ids = None,
    every: All = False,
    connector: Connector = None,
    concept: Concept = None,
    reason: Annotated[str | None, typer.Option(help="Kept with each entry.")] = None,
    as_json: Json = False,
) -> None:
    """Give up on dead entries. They stay on record.

    Example: memql outbox discard --all --reason "the price list was closed"
    """
    args = {"connector": connector, "conceptId": concept, "reason": reason}
    counts = _decide("platform.datasyncDiscardOutboxEntry", ids, every, args)
    print_result(counts, as_json, f"Discarded {counts['discarded']}.")


def _decide(builtin: str, ids: list[str] | None, every: bool, args: Payload) -> dict[str, int]:
    if bool(ids) == every:
        raise Invalid("argument_invalid", "give either the ids of dead entries, or --all")
    selections: list[Payload] = (
        [{"entryId": entry_id} for entry_id in dict.fromkeys(ids)] if ids else [{"all": True}]
    )

    async def decide(client: "Client") -> dict[str, int]:
        totals: dict[str, int] = {}
        for done, selection in enumerate(selections):
            try:
                counts = await client.builtin(builtin, **args, **selection)
            except MemqlError:
                if done:
                    tell(f"The first {done} of these ids were dealt with, and no others.")
                raise
            totals = {name: totals.get(name, 0) + count for name, count in counts.items()}
        return totals

    return remotely(decide)
