"""`memql eval`: the value of an expression or a logic, with no database."""

import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from memql.cli.output import Json, print_json
from memql.errors import Invalid
from memql.language.actors import Actor
from memql.language.instants import format_nanoseconds, nanoseconds
from memql.language.scope import Ambient, Scope
from memql.language.values import Payload, Row, Value, as_plain, as_row, parse_json

if TYPE_CHECKING:
    from memql.language.checker import Checked


def command(
    expression: Annotated[
        str,
        typer.Argument(metavar="EXPR", help="An expression, `row => ...`, `logic NAME` or `-`."),
    ],
    bundle: Annotated[
        list[Path] | None, typer.Option(metavar="PATH", help="Source whose names EXPR may use.")
    ] = None,
    row: Annotated[str, typer.Option(metavar="JSON", help="The row's fields.")] = "{}",
    args: Annotated[str, typer.Option(metavar="JSON", help="The arguments.")] = "{}",
    actor: Annotated[
        str | None, typer.Option(metavar="JSON", help="The caller: userId, role and so on.")
    ] = None,
    now: Annotated[str | None, typer.Option(metavar="TIME", help="In RFC 3339.")] = None,
    as_json: Json = False,
) -> None:
    """Print the JSON value of an expression, with no database. `-` reads it from standard input.

    Example: memql eval 'args.price * 2' --args '{"price": 21}'
    """
    from memql.language.standalone import compile_expression

    scope = Scope(
        args=_object("--args", args),
        actor=None if actor is None else _actor(_object("--actor", actor)),
        ambient=Ambient(),
        names={"row": _row(_object("--row", row))},
        now=None if now is None else _in_utc(now),
    )
    given = sys.stdin.buffer.read() if expression == "-" else os.fsencode(expression)
    source = given.decode(errors="replace")
    checked = _load(bundle or [])
    if logic := re.fullmatch(r"\ufeff?\s*logic\s+([\w.:]+)\s*", source):
        value = _run_logic(checked, logic[1], scope)
    else:
        value = compile_expression(checked, source)(scope)
    print_json(as_plain(value), indent=0)


def _load(paths: list[Path]) -> "Checked":
    from memql.core import core_domains
    from memql.language.checker import check
    from memql.language.standalone import Refused

    if not paths:
        return check({}, core=core_domains(), connectors=())
    from memql.connectors.registry import declared_by_build
    from memql.resources.manifests import load

    manifests = load(paths)
    connectors = {*manifests.connectors, *declared_by_build()}
    checked = check(manifests.bundles, core=core_domains(), connectors=connectors)
    if checked.refusals:
        raise Refused(checked.refusals)
    return checked


def _run_logic(checked: "Checked", name: str, scope: Scope) -> Value:
    import asyncio

    from memql.language.standalone import find_logic
    from memql.workflows.pure_logic import run_logic

    program, qualified = find_logic(checked, name)
    arguments = dict(scope.args)
    return asyncio.run(
        run_logic(program, qualified, arguments, scope.actor, scope.ambient, scope.now)
    )


def _in_utc(now: str) -> str:
    instant = nanoseconds(now)
    if instant is None:
        message = "--now takes an RFC 3339 time, such as 2026-01-02T03:04:05Z"
        raise Invalid("option_invalid", message)
    return format_nanoseconds(instant)


def _object(option: str, text: str) -> Payload:
    from memql.language.validation import storable

    try:
        value = parse_json(text)
        storable(value, "")
    except Invalid as error:
        raise Invalid(error.code, f"{option}: {error.message}") from None
    if not isinstance(value, dict):
        raise Invalid("option_invalid", f'{option} takes a JSON object, such as {{"name": 1}}')
    return value


def _row(given: Payload) -> Row:
    """From a row as the API shows it, or from its fields with any intrinsics among them."""
    payload = given["payload"] if isinstance(given.get("payload"), dict) else given
    row: Row = as_row(given | {"id": str(given.get("id", "")), "payload": payload})
    row.provenance = given.get("provenance", {})
    return row


def _actor(given: Payload) -> Actor:
    default_role = "owner" if given.get("isClusterOwner") else ""
    return Actor(
        user_id=given.get("userId", ""),
        role=given.get("role", default_role),
        identity_id=given.get("identityId", ""),
        email=given.get("primaryEmail", ""),
    )
