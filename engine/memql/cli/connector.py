"""`memql connector`."""

import shlex
from typing import Annotated

import typer

from memql.cli.output import Json, Paths, print_json, print_table, tell
from memql.cli.sync import Concept
from memql.language.values import Payload, text

app = typer.Typer(help="Try a Connector out, with no engine and no database.")


@app.command()
def test(
    paths: Paths,
    connector: Annotated[str | None, typer.Option(help="Which one, if there are several.")] = None,
    concept: Concept = None,
    cursor: Annotated[str | None, typer.Option(help="List this page, and not the first.")] = None,
    webhook: Annotated[
        typer.FileBinaryRead | None,
        typer.Option(metavar="FILE", help="Map this saved body instead. - is standard input."),
    ] = None,
    header: Annotated[
        list[str] | None,
        typer.Option(metavar="'NAME: VALUE'", help="A header of the webhook, such as its topic."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show what a listed page or a saved webhook maps to. It writes nothing.

    Exits 1 if a record would be set aside.

    Example: memql connector test examples/shop --webhook saved.json
    """
    import asyncio

    from memql.runtime.trial import Trial

    if webhook and (concept or cursor):
        raise typer.BadParameter("--concept and --cursor are for a listing, not for --webhook")
    if header and not (webhook and all(":" in line for line in header)):
        raise typer.BadParameter("give it as 'NAME: VALUE', with --webhook", param_hint="--header")
    trial = Trial(paths, connector)
    if webhook:
        pairs = (line.split(":", 1) for line in header or ())
        headers = {name.strip().lower(): value.strip() for name, value in pairs}
        report = asyncio.run(trial.webhook(webhook.read(), headers))
    else:
        report = asyncio.run(trial.pages(concept, cursor))
    if as_json:
        print_json(report)
    else:
        _show(report, is_webhook=webhook is not None)
    raise typer.Exit(any(record["verdict"] == "rejected" for record in report["records"]))


def _show(report: Payload, is_webhook: bool) -> None:
    rows = []
    for record in report["records"]:
        payload = text(record["payload"]) if "payload" in record else None
        rows.append((record["conceptId"], record["id"], record["verdict"], payload))
    if rows:
        print_table(("concept", "id", "verdict", "payload"), rows)
    elif is_webhook:
        tell("No domain wants this webhook. Check its topic; if a header holds it, give --header.")
    else:
        tell("The page holds no record.")
    if rejected := [record for record in report["records"] if "message" in record]:
        print()
        print_table(("set aside", "why"), ((r["id"], r["message"]) for r in rejected))
    for concept, cursor in report["cursors"].items():
        tell(f"For the next page: --concept {concept} --cursor {shlex.quote(cursor)}")
