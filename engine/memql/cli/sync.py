"""`memql sync`."""

from collections.abc import Sequence
from typing import Annotated

import typer

from memql.cli.output import Json, print_json, print_records, print_result, print_table, tell
from memql.cli.remote import call_builtin, remotely
from memql.language.values import Payload

app = typer.Typer(help="Watch and steer the sync with other systems. Needs an owner's key.")

Connector = Annotated[str, typer.Argument(metavar="CONNECTOR")]
Concept = Annotated[str | None, typer.Option(help="Only this concept, such as v1:shop:product.")]

HEALTH = {
    "connector": "connector",
    "concept": "conceptId",
    "direction": "direction",
    "paused": "paused",
    "backfill": "backfillStatus",
    "lag (s)": "lagSeconds",
    "drift": "driftCount",
    "stale": "staleCount",
    "set aside": "rejectedCount",
    "outbox": "outboxDepth",
    "dead": "deadLetterCount",
}


@app.command()
def status(
    connector: Annotated[str | None, typer.Argument(metavar="[CONNECTOR]")] = None,
    as_json: Json = False,
) -> None:
    """Show each domain's health.

    Example: memql sync status
    """
    _show_health(call_builtin("platform.datasyncStatus", connector=connector), as_json)


@app.command()
def backfill(
    connector: Connector,
    concept: Concept = None,
    restart: Annotated[
        bool, typer.Option("--restart", help="Do not go on from where a failed one stopped.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Read every record of the origin into the mirrors, and wait for the end.

    Example: memql sync backfill warehouse
    """
    args = {"connector": connector, "conceptId": concept, "restart": restart}
    _run_jobs("platform.datasyncStartBackfill", args, as_json)


@app.command()
def reconcile(
    connector: Connector,
    concept: Concept = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the rows that differ, and change nothing.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Believe an empty listing, and versions that went back.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Compare both systems, heal what differs, and wait for the end.

    Example: memql sync reconcile warehouse --dry-run
    """
    args = {"connector": connector, "conceptId": concept, "dryRun": dry_run, "force": force}
    _run_jobs("platform.datasyncStartReconcile", args, as_json)


@app.command()
def pause(connector: Connector, concept: Concept = None, as_json: Json = False) -> None:
    """Stop a connector's work. Writes and webhooks are still accepted, and wait.

    Example: memql sync pause warehouse --concept v1:shop:price
    """
    _show_health(_set_paused(connector, concept, True), as_json)


@app.command()
def resume(connector: Connector, concept: Concept = None, as_json: Json = False) -> None:
    """Undo a pause.

    Example: memql sync resume warehouse
    """
    domains = _set_paused(connector, concept, False)
    _show_health(domains, as_json)
    if any(domain["paused"] for domain in domains):
        tell(f"It stays paused while the Connector {connector} has spec.paused set.")


@app.command()
def rejected(connector: Connector, concept: Concept = None, as_json: Json = False) -> None:
    """Show the origin's records that were set aside, and why.

    Example: memql sync rejected warehouse
    """
    records = call_builtin("platform.datasyncListRejected", connector=connector, conceptId=concept)
    if as_json or records:
        columns = {"concept": "conceptId", "id": "id", "field": "field", "why": "message"}
        print_records(records, as_json, columns)
    else:
        tell("No record is set aside.")


@app.command()
def requeue(connector: Connector, as_json: Json = False) -> None:
    """Try a connector's failed webhooks again.

    Example: memql sync requeue warehouse
    """
    counts = call_builtin("platform.datasyncRequeueInbound", source=connector)
    print_result(counts, as_json, f"Requeued {counts['requeued']}.")


@app.command("move-check")
def move_check(
    concept: Annotated[str, typer.Argument(metavar="CONCEPT")],
    to: Annotated[str, typer.Option(help="The new origin: memql, or a connector.")] = "memql",
    as_json: Json = False,
) -> None:
    """Say which steps of moving a concept's origin hold. It changes nothing.

    Example: memql sync move-check v1:shop:product
    """
    report = call_builtin("platform.datasyncMoveCheck", conceptId=concept, to=to)
    if as_json:
        print_json(report)
    else:
        words = {True: "yes", False: "no", None: "?"}
        rows = (
            (f"{s['step']}. {s['name']}", words[s["holds"]], s["detail"]) for s in report["steps"]
        )
        print_table(("step", "holds", "detail"), rows)


def _set_paused(connector: str, concept: str | None, paused: bool) -> list[Payload]:
    args = {"connector": connector, "conceptId": concept, "paused": paused}
    return list(call_builtin("platform.datasyncSetSyncPaused", **args))


def _show_health(domains: Sequence[Payload], as_json: bool) -> None:
    if as_json:
        print_json(domains)
    elif domains:
        worded = [{**d, "paused": "yes" if d["paused"] else "no"} for d in domains]
        print_records(worded, as_json, HEALTH)
        if troubled := [domain for domain in domains if "lastError" in domain]:
            print()
            print_records(troubled, as_json, {"concept": "conceptId", "problem": "lastError"})
    else:
        tell("No concept has an @origin or @mirroredTo that names a connector.")


def _run_jobs(builtin: str, args: Payload, as_json: bool) -> None:
    from memql.cli.sync_jobs import report, run

    jobs = remotely(lambda client: run(client, builtin, args))
    if not report(jobs, as_json):
        raise typer.Exit(1)
