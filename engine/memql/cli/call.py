"""`memql call`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from memql.cli.output import Json, print_json, tell
from memql.cli.remote import remotely
from memql.errors import Invalid
from memql.language.values import Payload, Value, parse_json

if TYPE_CHECKING:
    from memql.client import Client, Page

Arguments = Annotated[
    list[str] | None,
    typer.Argument(metavar="[K=V]...", help="V is JSON, unless K is declared as text."),
]


def command(
    kind: Literal["query", "mutation", "logic", "automation", "builtin"],
    name: Annotated[str, typer.Argument(help="Such as shop.setPrice.")],
    arguments: Arguments = None,
    cursor: Annotated[str | None, typer.Option(help="Continue after an earlier page.")] = None,
    as_json: Json = False,
) -> None:
    """Call a construct of the running program.

    Example: memql call mutation shop.setPrice productId=42 cents=1299
    """

    async def call(client: "Client") -> "Page[Value]":
        args = await typed_arguments(client, kind, name, arguments)
        return await client.call(kind, name, args, cursor)

    page = remotely(call)
    print_json({"result": page.result, "cursor": page.cursor} if as_json else page.result)
    if page.cursor and not as_json:
        tell(f"There is more: add --cursor {page.cursor}")


async def typed_arguments(
    client: "Client", kind: str, name: str, arguments: list[str] | None
) -> Payload:
    if not read_arguments(arguments):  # which refuses a malformed one before anything is sent
        return {}
    declared = await client.request("GET", ("v1", kind, name))
    return read_arguments(arguments, declared.result["args"]["properties"])


def read_arguments(arguments: list[str] | None, fields: Payload | None = None) -> Payload:
    pairs = map(_split, arguments or [])
    return {key: _read(text, (fields or {}).get(key, {})) for key, text in pairs}


def _split(argument: str) -> tuple[str, str]:
    key, equals, text = argument.partition("=")
    if not equals:
        raise Invalid("argument_invalid", f"write each argument as name=value, not {argument!r}")
    if not text.isascii() and text.encode(errors="replace").decode() != text:
        raise Invalid("argument_invalid", f"the value of {key} is not valid UTF-8")
    return key, text


def _read(text: str, field: Payload) -> Value:
    """The declared type decides, so `productId=42` stays text."""
    if field.get("type") == "string":
        return text
    try:
        return parse_json(text)
    except Invalid:
        return text
