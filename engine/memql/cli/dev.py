"""`memql dev`."""

from pathlib import Path
from typing import Annotated

import typer

from memql.cli.output import Json, Paths


def command(
    paths: Paths,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="By default 8080.")] = None,
    data: Annotated[Path, typer.Option(help="Where the database and artifacts are kept.")] = Path(
        ".memql"
    ),
    database_url: Annotated[
        str | None, typer.Option(help="Use this PostgreSQL instead of the embedded one.")
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    as_json: Json = False,
) -> None:
    """Run every role in one process, and reload on save.

    Example: memql dev examples/shop
    """
    from memql.cli.dev_server import DevServer
    from memql.runtime import logs
    from memql.runtime.process import run_until_stopped
    from memql.runtime.settings import Settings
    from memql.settings import read_settings

    settings = read_settings(Settings)
    server = DevServer(paths, settings, data, as_json)
    url = database_url or (settings.database_url and settings.database_url.get_secret_value())
    work = server.run(url or None, host, settings.port if port is None else port)
    logs.configure(settings.log_level or "warning", logs.TextFormatter())
    run_until_stopped(work)
