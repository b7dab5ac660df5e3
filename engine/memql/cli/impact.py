"""Asks a running installation what an edit would do to it, and reports the answer."""

from collections.abc import Sequence

from rich.console import Console

from memql.cli.output import print_table
from memql.client import Client
from memql.language.values import Payload
from memql.resources.manifests import Manifests


async def ask(client: Client, manifests: Manifests) -> Payload:
    """Secrets are not sent."""
    connectors = {name: spec.as_json() for name, spec in manifests.connectors.items()}
    edit = {"domains": manifests.bundles, "connectors": connectors}
    answer: Payload = (await client.request("POST", ("v1", "preview"), edit)).result
    return answer | {"rows": [await _tally(client, edit, each) for each in answer["reshaped"]]}


async def _tally(client: Client, edit: Payload, concept: str) -> Payload:
    checked, invalid, examples, cursor = 0, 0, list[Payload](), None
    with Console(stderr=True).status(f"Validating the rows of {concept}") as status:
        while True:
            page = await client.request("POST", ("v1", "preview", concept), edit, cursor)
            checked += page.result["checked"]
            invalid += page.result["invalid"]
            examples = examples or page.result["examples"]
            if not (cursor := page.cursor):
                break
            status.update(f"Validating the rows of {concept}: {checked:,}")
    return {"conceptId": concept, "checked": checked, "invalid": invalid, "examples": examples}


def show(changes: Sequence[Payload], rows: Sequence[Payload]) -> None:
    if changes:
        columns = ("kind", "name", "change", "detail")
        print_table(columns, ([change[column] for column in columns] for change in changes))
    else:
        print("No concept or construct would change.")
    for tally in rows:
        if tally["checked"]:
            counted = f"{tally['invalid']:,} of {tally['checked']:,} stored rows"
            print(f"\n{tally['conceptId']}: {counted} would stop validating.")
        if tally["examples"]:
            print_table(("such as", "why"), ((e["id"], e["message"]) for e in tally["examples"]))
