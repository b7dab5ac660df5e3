"""`memql run`."""

from typing import Annotated

import typer

from memql.cli.output import Before, Json, Limit, print_json, print_result, print_table
from memql.cli.remote import call_builtin
from memql.language.values import Payload, Value, text

app = typer.Typer(help="List, inspect and cancel the runs of automations.")

RunId = Annotated[str, typer.Argument(metavar="ID")]


@app.command("list")
def list_runs(
    name: Annotated[str | None, typer.Option(help="Only this automation's.")] = None,
    status: Annotated[
        str | None, typer.Option(help="queued, running, succeeded, failed, cancelled or skipped.")
    ] = None,
    limit: Limit = 50,
    before: Before = None,
    as_json: Json = False,
) -> None:
    """Show runs, newest first.

    Example: memql run list --status failed
    """
    runs = call_builtin("platform.listRuns", name=name, status=status, limit=limit, before=before)
    if as_json:
        print_json(runs)
    else:
        fields = ("id", "name", "trigger", "status", "startedAt")
        rows = ([*(run[field] for field in fields), _code(run)] for run in runs)
        print_table(("id", "name", "trigger", "status", "started", "error"), rows)


@app.command()
def show(run_id: RunId, as_json: Json = False) -> None:
    """Show one run, step by step.

    Example: memql run show 18f9a4c2-7d10-5e00-9b1c-3f6a2d8e4b07
    """
    run = call_builtin("platform.showRun", runId=run_id)
    if as_json:
        print_json(run)
        return
    steps = run.pop("steps")
    print_table(("field", "value"), ((name, _shown(run, name)) for name in run))
    if steps:
        print()
        fields = ("key", "line", "kind", "name", "status")
        rows = ([*(step[field] for field in fields), _outcome(step)] for step in steps)
        print_table(("step", *fields[1:], "outcome"), rows)


@app.command()
def cancel(run_id: RunId, as_json: Json = False) -> None:
    """Stop a run and its children. What they have written stays.

    Example: memql run cancel 18f9a4c2-7d10-5e00-9b1c-3f6a2d8e4b07
    """
    run = call_builtin("platform.cancelRun", runId=run_id)
    print_result(run, as_json, f"Cancelled run {run['id']} of {run['name']}.")


def _code(run: Payload) -> Value:
    return run.get("error", {}).get("code")


def _shown(record: Payload, name: str) -> str:
    value = record[name]
    return f"{value['message']} [{value['code']}]" if name == "error" else text(value)[:200]


def _outcome(step: Payload) -> str | None:
    if "rows" in step:
        return f"{step['rows']} rows"
    return next((_shown(step, n) for n in ("error", "rowId", "run", "result") if n in step), None)
