"""What every command shares: its common options, and how it prints."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from memql.language.values import Payload, Value, encode_json

Json = Annotated[bool, typer.Option("--json", help="Print JSON, for programs to read.")]
Paths = Annotated[
    list[Path],
    typer.Argument(metavar="PATH...", help="A domain directory, a YAML file, or a folder of both."),
]
Limit = Annotated[int, typer.Option(min=1, max=1000)]
Before = Annotated[str | None, typer.Option(metavar="ID", help="Go on from this one.")]


def print_result(value: Value, as_json: bool, in_words: str) -> None:
    if as_json:
        print_json(value)
    else:
        print(in_words)


def print_records(records: Sequence[Payload], as_json: bool, columns: Mapping[str, str]) -> None:
    """`columns` gives the field under each heading."""
    if as_json:
        print_json(records)
    else:
        print_table(list(columns), ([*map(record.get, columns.values())] for record in records))


def print_json(value: Value, *, indent: int = 2) -> None:
    print(msgspec.json.format(encode_json(value), indent=indent).decode(), flush=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned plain text, as kubectl prints it."""
    lines = [[heading.upper() for heading in headings], *([_cell(v) for v in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("   ".join(map(str.ljust, line, widths)).rstrip())


def tell(message: object) -> None:
    """For the person watching. It goes to standard error, so it never mixes with a result."""
    print(message, file=sys.stderr, flush=True)


def _cell(value: object) -> str:
    text = "-" if value is None or value == "" else str(value)
    return "".join(character if character.isprintable() else " " for character in text)
