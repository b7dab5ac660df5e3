"""`memql serve`: what the operator's pods run."""

from typing import Annotated

import typer

from memql.errors import Invalid
from memql.roles import DRAIN, ROLES


def command(
    roles: Annotated[
        list[str], typer.Option("--role", help="bff, drain, or a role that schedules name.")
    ],
    connector: Annotated[str | None, typer.Option(help="The one that a drain serves.")] = None,
    host: Annotated[str | None, typer.Option(help="By default, every interface.")] = None,
) -> None:
    """Serve the program in force in MEMQL_DATABASE_URL's database.

    Example: memql serve --role drain --connector warehouse
    """
    import asyncio

    from memql.api.server import listening
    from memql.runtime import logs
    from memql.runtime.engine import Engine
    from memql.runtime.process import run_until_stopped
    from memql.runtime.secrets import MountedSecrets
    from memql.runtime.settings import Settings
    from memql.settings import read_settings
    from memql.store.database import Database

    settings = read_settings(Settings)
    if unknown := set(roles) - ROLES:
        raise Invalid("role_unknown", f"{min(unknown)} is none of {', '.join(sorted(ROLES))}")
    if (DRAIN in roles) != (connector is not None):
        raise Invalid("argument_invalid", "--role drain and --connector go together")
    if settings.database_url is None:
        raise Invalid("setting_invalid", "set MEMQL_DATABASE_URL to a PostgreSQL URL")
    url = settings.database_url.get_secret_value()

    async def serve() -> None:
        db = await Database.connect(url, settings.database_connections)
        secrets = MountedSecrets(
            settings.secret_dir, settings.webhook_keys_file, settings.pipeline_secret_dir
        )
        engine = Engine(db, settings, secrets, roles, connector)
        async with engine.running(), listening(engine, host, settings.port):
            await asyncio.Future()

    logs.configure(settings.log_level or "info", logs.JsonFormatter())
    run_until_stopped(serve())
