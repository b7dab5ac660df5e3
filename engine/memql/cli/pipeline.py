"""`memql pipeline`."""

from typing import Annotated

import typer

from memql.cli.output import Before, Json, print_json, print_result, print_table, tell
from memql.cli.remote import call_builtin, remotely
from memql.language.values import Payload

app = typer.Typer(help="Start, watch and stop the runs of Pipelines.")

RunId = Annotated[str, typer.Argument(metavar="ID")]
Wait = Annotated[bool, typer.Option(help="Wait for the end, and exit 1 unless it is a success.")]


@app.command()
def run(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A Pipeline.")],
    event: Annotated[
        str, typer.Option(help="push, pull_request, merge_group or release.")
    ] = "push",
    sha: Annotated[str | None, typer.Option(help="The commit, in full.")] = None,
    branch: Annotated[str | None, typer.Option(help="Without --sha, run its head.")] = None,
    tag: Annotated[str | None, typer.Option(help="For a release.")] = None,
    wait: Wait = True,
    as_json: Json = False,
) -> None:
    """Run a Pipeline, and show how each step ended.

    Example: memql pipeline run checks
    """
    opened = call_builtin(
        "pipelines.pipelinesStart", pipeline=name, event=event, sha=sha, branch=branch, tag=tag
    )
    if not opened.pop("isNew"):
        tell(f"This commit and event has a run. Repeat it: memql pipeline rerun {opened['runId']}")
    _conclude(opened, wait, as_json)


@app.command("list")
def list_runs(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Only this one's.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=200)] = 20,
    before: Before = None,
    as_json: Json = False,
) -> None:
    """Show runs, newest first.

    Example: memql pipeline list checks
    """
    runs = call_builtin("pipelines.pipelinesList", pipeline=name, limit=limit, before=before)
    if as_json:
        print_json(runs)
        return
    rows = (
        (
            *(run["runId"], run["pipeline"], run["event"], run.get("sha", "")[:7], run["attempt"]),
            *(run.get("conclusion", run["phase"]), run["createdAt"]),
        )
        for run in runs
    )
    print_table(("id", "pipeline", "event", "commit", "attempt", "status", "opened"), rows)


@app.command()
def show(run_id: RunId, as_json: Json = False) -> None:
    """Show one run, step by step.

    Example: memql pipeline show 18f9a4c2-7d10-4e00-9b1c-3f6a2d8e4b07
    """
    _show(call_builtin("pipelines.pipelinesShow", runId=run_id), as_json)


@app.command()
def logs(
    run_id: RunId,
    step: Annotated[
        str | None, typer.Argument(metavar="[STEP]", help="Such as test.unit. By default, all.")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the end.")] = False,
    as_json: Json = False,
) -> None:
    """Print what a run's commands printed. With --json, one {step, text} on each line.

    Example: memql pipeline logs 18f9a4c2-7d10-4e00-9b1c-3f6a2d8e4b07 test.unit --follow
    """
    from memql.cli.pipeline_watch import print_logs

    remotely(lambda client: print_logs(client, run_id, step, follow, as_json))


@app.command()
def cancel(run_id: RunId, as_json: Json = False) -> None:
    """Stop a run's steps, and start no more of them.

    Example: memql pipeline cancel 18f9a4c2-7d10-4e00-9b1c-3f6a2d8e4b07
    """
    run = call_builtin("pipelines.pipelinesCancel", runId=run_id)
    print_result(run, as_json, f"Cancelled run {run['runId']} of {run['pipeline']}.")


@app.command()
def rerun(
    run_id: RunId,
    failed_only: Annotated[
        bool, typer.Option("--failed-only", "--failed", help="Keep the steps that passed.")
    ] = False,
    wait: Wait = True,
    as_json: Json = False,
) -> None:
    """Run the same commit and event again.

    Example: memql pipeline rerun 18f9a4c2-7d10-4e00-9b1c-3f6a2d8e4b07 --failed-only
    """
    opened = call_builtin("pipelines.pipelinesRerun", runId=run_id, failedOnly=failed_only)
    _conclude(opened, wait, as_json)


def _conclude(run: Payload, wait: bool, as_json: bool) -> None:
    from memql.cli.pipeline_watch import ended

    if wait:
        run = remotely(lambda client: ended(client, run))
    _show(run, as_json)
    raise typer.Exit(1 if wait and run["conclusion"] != "success" else 0)


def _show(run: Payload, as_json: bool) -> None:
    if as_json:
        print_json(run)
        return
    steps = run["steps"]
    if steps:
        rows = ((step["key"], step["status"], _seconds(step), _detail(step)) for step in steps)
        print_table(("step", "status", "took", "detail"), rows)
        print()
    kept = [
        (a["id"], s["key"], a["path"], a["size"]) for s in steps for a in s.get("artifacts", ())
    ]
    if kept:
        print_table(("artifact", "step", "path", "bytes"), kept)
        print()
    for refusal in run["refusals"]:
        print(f"{refusal['message']} [{refusal['code']}]")
    commit = f" at {run['sha'][:7]}" if "sha" in run else ""
    state = run.get("conclusion", run["phase"])
    print(f"Run {run['runId']} of {run['pipeline']}{commit}: {state}")


def _seconds(step: Payload) -> str | None:
    from memql.language.instants import parse_instant

    start, end = (parse_instant(step.get(name)) for name in ("startedAt", "finishedAt"))
    return f"{(end - start).total_seconds():.1f}s" if start and end else None


def _detail(step: Payload) -> str:
    return "; ".join(
        said["message"] for said in (step, *step.get("notes", ())) if "message" in said
    )
