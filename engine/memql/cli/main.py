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
    epilog="Example: memql init my-project && memql dev my-project",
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
for name, group, example in (
    ("key", key.app, "create --user storefront --role writer"),
    ("connector", connector.app, "test examples/shop"),
    ("sync", sync.app, "status"),
    ("outbox", outbox.app, "list --status dead"),
    ("restore", restore.app, "status"),
    ("run", run.app, "list --status failed"),
    ("pipeline", pipeline.app, "run checks"),
    ("effect", effect.app, "list --status uncertain"),
    ("approval", approval.app, "list --status pending"),
    ("artifact", artifact.app, "list"),
    ("release", release.app, "list"),
    ("revision", revision.app, "list --status waiting"),
    ("goal", goal.app, '"list the sold-out products"'),
    ("catalog", catalog.app, "list"),
    ("worker", worker.app, "add printer integration.labels.print"),
):
    app.add_typer(group, name=name, no_args_is_help=True, epilog=f"Example: memql {name} {example}")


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
