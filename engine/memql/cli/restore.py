"""`memql restore`."""

from typing import Annotated

import typer

from memql.cli.output import Json, print_json, print_table, tell
from memql.cli.remote import call_builtin
from memql.cli.sync import Concept, Connector
from memql.errors import Invalid
from memql.language.values import Payload

app = typer.Typer(help="Bring an installation back into service on a restored database.")


@app.command()
def status(as_json: Json = False) -> None:
    """Show the last restore, and what it still holds back. Needs an owner's key.

    Example: memql restore status
    """
    found = call_builtin("platform.datasyncRestoreStatus")
    if as_json:
        print_json(found)
        return
    if found["id"] is None:
        print("This database has not been restored.")
        return
    how = "declared" if found["declared"] else "noticed"
    print(f"The restore {found['id']} was {how} at {found['noticedAt']}.")
    print(f"Mirrors still to reconcile: {', '.join(found['catchingUp']) or 'none'}.")
    if not (held := found["held"]):
        print("No delivery is held.")
        return
    print("Delivery is held:\n")
    rows = ((h["connector"], h["conceptId"], h["waiting"], *_standing(h)) for h in held)
    print_table(("connector", "concept", "waiting", "rows that differ", "next"), rows)


@app.command()
def release(
    connector: Connector,
    concept: Concept = None,
    discard: Annotated[
        bool, typer.Option("--discard", help="Do not send the entries that came with the backup.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Let delivery go on, once a dry run of reconcile has shown the difference.

    Example: memql restore release warehouse
    """
    args = {"connector": connector, "conceptId": concept, "discard": discard}
    done = call_builtin("platform.datasyncReleaseDelivery", **args)
    if as_json:
        print_json(done)
    elif done["released"]:
        print(f"Released {', '.join(done['released'])}. Entries discarded: {done['discarded']}.")
    else:
        print("Nothing was held.")


@app.command()
def declare(
    database_url: Annotated[
        str, typer.Option(envvar="MEMQL_DATABASE_URL", help="The recovered database.")
    ],
    as_json: Json = False,
) -> None:
    """Say that a database has lost commits, before any engine uses it.

    A point-in-time recovery or a volume snapshot needs this. A pg_dump does not.

    Example: memql restore declare --database-url postgresql://memql@recovered/memql
    """
    import asyncio

    restore = asyncio.run(_declare(database_url))
    if as_json:
        print_json({"id": restore})
    else:
        print(f"Declared the restore {restore}.")
        tell("Start the engines, then run memql restore status.")


async def _declare(url: str) -> str:
    from asyncpg import InvalidSchemaNameError, PostgresError

    from memql.store import restores
    from memql.store.database import Database, explain, is_outage

    db = await Database.connect(url)
    try:
        return await restores.declare(db)
    except InvalidSchemaNameError:
        message = "this database holds no installation; check the name in its URL"
        raise Invalid("database_unusable", message) from None
    except Exception as error:
        if isinstance(error, PostgresError) and not is_outage(error):
            message = f"{error}; connect as the engines do"
            raise Invalid("database_unusable", message) from None
        raise explain(error) from None
    finally:
        await db.close()


def _standing(hold: Payload) -> tuple[object, str]:
    if not hold["compared"]:
        return "not compared", f"memql sync reconcile {hold['connector']} --dry-run"
    drift = "cannot be read back" if hold["drift"] is None else hold["drift"]
    return drift, f"memql restore release {hold['connector']}"
