"""`memql key`."""

from typing import Annotated

import typer

from memql.cli.output import Json, print_json, print_result, print_table, tell
from memql.cli.remote import remotely

app = typer.Typer(help="Create, list and revoke API keys. Needs an owner's key.")


@app.command()
def create(
    user: Annotated[str, typer.Option(help="Whom the key acts as.")],
    role: Annotated[str, typer.Option(help="owner, developer, admin, writer or reader.")],
    read_only: Annotated[bool, typer.Option("--read-only", help="It can change nothing.")] = False,
    domain: Annotated[
        list[str] | None, typer.Option(help="It reaches only this domain. Repeat for more.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Make a key, and print it this once.

    Example: memql key create --user storefront --role writer --domain shop
    """
    body = {"user": user, "role": role, "readOnly": read_only, "domains": domain or None}
    created = remotely(lambda client: client.request("POST", ("v1", "keys"), body)).result
    if as_json:
        print_json(created)
    else:
        tell(f"Key {created['id']} acts as {user} ({role}). It will not be shown again:")
        print(created["key"])


@app.command("list")
def list_keys(as_json: Json = False) -> None:
    """Show every key's id, user, role and limits.

    Example: memql key list
    """
    keys = remotely(lambda client: client.request("GET", ("v1", "keys"))).result
    if as_json:
        print_json(keys)
    else:
        for key in keys:
            key["access"] = "read-only" if key["readOnly"] else "read-write"
            key["domains"] = ",".join(key["domains"] or ["*"])
        same = ("id", "user", "role", "access", "domains")
        rows = ([key[f] for f in (*same, "declaredBy", "createdAt", "revokedAt")] for key in keys)
        print_table((*same, "declared by", "created", "revoked"), rows)


@app.command()
def revoke(key_id: Annotated[str, typer.Argument(metavar="ID")], as_json: Json = False) -> None:
    """Stop a key from working.

    Example: memql key revoke 5f2a9c01d3b7
    """
    revoked = remotely(lambda client: client.request("DELETE", ("v1", "keys", key_id))).result
    print_result(revoked, as_json, f"Revoked key {key_id} of {revoked['user']}.")
