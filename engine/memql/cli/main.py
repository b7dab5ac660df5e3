"""The `memql` command. Each command imports what it needs when it runs, to start quickly."""

import io
import sys

import typer

from memql.cli import (
    approval,
    artifact,
    bundle,
    call,
    catalog,
    check,
    connector,
    dev,
    effect,
    erase,
    goal,
    init,
    key,
    outbox,
    pipeline,
    release,
    restore,
    revision,
    run,
    serve,
    sync,
    worker,
)
from memql.cli import eval as evaluate
from memql.cli.output import print_json, tell
from memql.errors import MemqlError

app = typer.Typer(
    help="Keep a business's data in PostgreSQL: mirror what others own, push what you own.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("init")(init.command)
app.command("dev")(dev.command)
app.command("check")(check.command)
# An expression may start with a minus.
app.command("eval", context_settings={"ignore_unknown_options": True})(evaluate.command)
app.command("bundle")(bundle.command)
app.command("call")(call.command)
app.command("erase")(erase.command)
app.command("serve")(serve.command)
app.add_typer(key.app, name="key", no_args_is_help=True)
app.add_typer(connector.app, name="connector", no_args_is_help=True)
app.add_typer(sync.app, name="sync", no_args_is_help=True)
app.add_typer(outbox.app, name="outbox", no_args_is_help=True)
app.add_typer(restore.app, name="restore", no_args_is_help=True)
app.add_typer(run.app, name="run", no_args_is_help=True)
app.add_typer(pipeline.app, name="pipeline", no_args_is_help=True)
app.add_typer(effect.app, name="effect", no_args_is_help=True)
app.add_typer(approval.app, name="approval", no_args_is_help=True)
app.add_typer(artifact.app, name="artifact", no_args_is_help=True)
app.add_typer(release.app, name="release", no_args_is_help=True)
app.add_typer(revision.app, name="revision", no_args_is_help=True)
app.add_typer(goal.app, name="goal", no_args_is_help=True)
app.add_typer(catalog.app, name="catalog", no_args_is_help=True)
app.add_typer(worker.app, name="worker", no_args_is_help=True)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as JSON and YAML are, whatever the locale
    try:
        app()
    except MemqlError as error:
        tell(f"error: {error}")
        if "--json" in sys.argv:
            print_json({**error.details, "code": error.code, "message": error.message})
        sys.exit(1)
