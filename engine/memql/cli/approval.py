"""`memql approval`."""

import difflib
from collections.abc import Iterator
from typing import Annotated

import typer

from memql.cli.output import (
    Before,
    Json,
    Limit,
    print_json,
    print_records,
    print_result,
    print_table,
)
from memql.cli.remote import call_builtin
from memql.language.values import Payload, Value, text

app = typer.Typer(help="See what waits for a person, and decide it.")

ApprovalId = Annotated[str, typer.Argument(metavar="ID")]
Note = Annotated[str | None, typer.Option(help="Why. It is kept with the decision.")]
COLUMNS = {
    "id": "id",
    "kind": "kind",
    "name": "name",
    "status": "status",
    "asked by": "requestedBy",
    "summary": "summary",
}


@app.command("list")
def list_approvals(
    status: Annotated[
        str | None, typer.Option(help="pending, approved, rejected or withdrawn.")
    ] = None,
    kind: Annotated[str | None, typer.Option(help="Such as release or revision.")] = None,
    limit: Limit = 50,
    before: Before = None,
    as_json: Json = False,
) -> None:
    """Show the approvals that you asked for or may decide, newest first.

    Example: memql approval list --status pending
    """
    approvals = call_builtin(
        "platform.listApprovals", status=status, kind=kind, limit=limit, before=before
    )
    print_records(approvals, as_json, COLUMNS)


@app.command()
def show(approval_id: ApprovalId, as_json: Json = False) -> None:
    """Show one approval, and all that its digest covers.

    Example: memql approval show 4f1c9a07be52d3e8
    """
    approval = call_builtin("platform.showApproval", approvalId=approval_id)
    if as_json:
        print_json(approval)
        return
    content = approval.pop("content", None)
    print_table(("field", "value"), ((name, text(approval[name])) for name in sorted(approval)))
    if content is None:
        print("\nWhat the digest covers has been erased.")
        return
    _print_section("The digest covers", _outline(content))
    if isinstance(content.get("before"), str) and isinstance(content.get("after"), str):
        _print_section("From before to after", _difference(content))


@app.command()
def approve(approval_id: ApprovalId, note: Note = None, as_json: Json = False) -> None:
    """Agree to exactly what `memql approval show` shows.

    Example: memql approval approve 4f1c9a07be52d3e8 --note "Checked on staging"
    """
    _report(call_builtin("platform.approve", approvalId=approval_id, note=note), as_json)


@app.command()
def reject(approval_id: ApprovalId, note: Note = None, as_json: Json = False) -> None:
    """Refuse it for good. Other content needs another approval.

    Example: memql approval reject 4f1c9a07be52d3e8 --note "The changelog is missing"
    """
    _report(call_builtin("platform.reject", approvalId=approval_id, note=note), as_json)


def _print_section(heading: str, lines: Iterator[str]) -> None:
    """What cannot be seen is spelt out, so no escape or bidi mark can hide text from a reviewer."""
    print(f"\n{heading}:")
    for line in lines:
        print("  " + "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line))


def _report(approval: Payload, as_json: bool) -> None:
    said = f"{approval['status'].capitalize()} {approval['kind']} {approval['digest']}."
    print_result(approval, as_json, said)


def _outline(value: Payload | list[Value]) -> Iterator[str]:
    entries = (
        [(f"{key}:", item) for key, item in value.items()]
        if isinstance(value, dict)
        else [("-", item) for item in value]
    )
    for label, item in entries:
        if isinstance(item, dict | list) and item:
            yield label
            yield from (f"  {line}" for line in _outline(item))
        elif isinstance(item, str) and "\n" in item:
            yield label
            yield from (f"  | {line}" for line in item.split("\n"))
        else:
            yield f"{label} {text([item])[1:-1]}"


def _difference(content: Payload) -> Iterator[str]:
    before, after = content["before"].split("\n"), content["after"].split("\n")
    return difflib.unified_diff(before, after, "before", "after", lineterm="")
