"""`memql release`."""

from typing import TYPE_CHECKING, Annotated

import typer

from memql.cli.call import Arguments, typed_arguments
from memql.cli.output import Json, print_json, print_table, tell
from memql.cli.remote import call_builtin, remotely, watch
from memql.language.values import Payload, Value, text

if TYPE_CHECKING:
    from memql.client import Client

app = typer.Typer(help="Publish what a pipeline has built, once a person approves it.")

ReleaseId = Annotated[str, typer.Argument(metavar="ID")]


@app.command()
def create(
    inputs: Arguments = None,
    recipe: Annotated[str, typer.Option(help="A template.")] = "platform.releases.publishRun",
    as_json: Json = False,
) -> None:
    """Assemble a candidate from the recipe's arguments, and put it up for approval.

    Example: memql release create pipeline=app version=v1.4.0 registry=ghcr image=app.tar github=app
    """

    async def assemble(client: "Client") -> Value:
        given = await typed_arguments(client, "automation", recipe, inputs)
        return await client.builtin("platform.createRelease", recipe=recipe, inputs=given)

    _follow(remotely(assemble)["id"], ("working",), as_json)


@app.command("list")
def list_releases(
    status: Annotated[str | None, typer.Option(help="Such as waiting or published.")] = None,
    as_json: Json = False,
) -> None:
    """Show the 50 newest releases.

    Example: memql release list --status failed
    """
    rows = remotely(lambda client: client.query("platform.releases", status=status))
    releases = [{**row.pop("payload"), **row} for row in rows]
    if as_json:
        print_json(releases)
    else:
        fields = ("version", "status", "createdBy", "createdAt")
        print_table(
            ("id", "version", "status", "by", "created"),
            ([one["id"][:12], *(one[name] for name in fields)] for one in releases),
        )


@app.command()
def show(release_id: ReleaseId, as_json: Json = False) -> None:
    """Show how a release stands, and its receipts. With --json, its manifest too.

    Example: memql release show 5be0a1c47d92
    """
    _print(call_builtin("platform.showRelease", releaseId=release_id), as_json)


@app.command()
def wait(release_id: ReleaseId, as_json: Json = False) -> None:
    """Wait for its approvals and its publication. Exit with 1 unless it is published.

    Example: memql release wait 5be0a1c47d92
    """
    _follow(release_id, ("working", "waiting"), as_json)


@app.command()
def retry(release_id: ReleaseId, as_json: Json = False) -> None:
    """Go on with a release that failed. Its approvals stand, and nothing is written twice.

    Example: memql release retry 5be0a1c47d92
    """
    release = call_builtin("platform.retryRelease", releaseId=release_id)
    _follow(release["id"], ("working",), as_json)


@app.command()
def retire(release_id: ReleaseId, as_json: Json = False) -> None:
    """End a release for good, and unpin its files. What it has published stays.

    Example: memql release retire 5be0a1c47d92
    """
    _print(call_builtin("platform.retireRelease", releaseId=release_id), as_json)


def _follow(release_id: str, unsettled: tuple[str, ...], as_json: bool) -> None:
    told: set[str] = set()
    for release in watch("platform.showRelease", releaseId=release_id):
        if release["status"] not in unsettled:
            break
        news = [f"Waiting for the approval {each}" for each in release["awaiting"]]
        for line in (*(f"Done: {step}" for step in release["receipts"]), *news):
            if line not in told:
                told.add(line)
                tell(line)
    _print(release, as_json)
    if release["status"] not in ("waiting", "published"):
        raise typer.Exit(1)


def _print(release: Payload, as_json: bool) -> None:
    if as_json:
        print_json(release)
        return
    fields = ("id", "version", "status", "createdBy", "createdAt", "endedAt", "errorCode", "error")
    print_table(("field", "value"), ((name, release[name]) for name in fields if name in release))
    if receipts := release["receipts"]:
        print()
        print_table(
            ("written", "receipt"), ((step, text(receipts[step])) for step in sorted(receipts))
        )
    for approval in release["awaiting"]:
        print(f"\nIt waits for an approver: memql approval show {approval}")
