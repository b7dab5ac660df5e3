"""`memql worker`."""

import hashlib
import secrets
from typing import Annotated

import typer

from memql.cli.output import Json, print_json, print_result, print_table, tell
from memql.cli.remote import call_builtin

app = typer.Typer(help="Add, list and remove the workers that may serve capabilities.")

Name = Annotated[str, typer.Argument(metavar="NAME")]


@app.command()
def add(
    name: Name,
    capabilities: Annotated[list[str], typer.Argument(metavar="CAPABILITY...")],
    as_json: Json = False,
) -> None:
    """Make a worker's token, and print it this once. Adding a name again replaces its token.

    Example: memql worker add printer integration.labels.print
    """
    token = f"mql_wkr_{secrets.token_urlsafe(32)}"
    digest = hashlib.sha256(token.encode()).hexdigest()
    worker = call_builtin(
        "platform.addWorker", name=name, capabilities=capabilities, tokenSha256=digest
    )
    if as_json:
        print_json({**worker, "token": token})
    else:
        tell(f"Give {name} this as MEMQL_WORKER_TOKEN. It will not be shown again:")
        print(token)


@app.command("list")
def list_workers(as_json: Json = False) -> None:
    """Show each worker's capabilities, and when it was last heard from.

    Example: memql worker list
    """
    workers = call_builtin("platform.listWorkers")
    if as_json:
        print_json(workers)
    else:
        rows = ([one["name"], ", ".join(one["capabilities"]), one.get("seenAt")] for one in workers)
        print_table(("name", "capabilities", "seen"), rows)


@app.command()
def remove(name: Name, as_json: Json = False) -> None:
    """Stop a worker's token from working.

    Example: memql worker remove printer
    """
    removed = call_builtin("platform.removeWorker", name=name)
    print_result(removed, as_json, f"Removed {name}.")
