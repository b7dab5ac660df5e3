"""`memql init`: a domain, a Connector and its Secret, to start from."""

import os
import re
import secrets
import shlex
from functools import partial
from pathlib import Path
from string import Template
from typing import Annotated, Final

import typer

from memql.cli.output import Json, print_json
from memql.core import core_domains
from memql.errors import Conflict, Invalid

STARTER: Final = Path(__file__).with_name("starter")
SECRET: Final = "secret.yaml"
UNTRACKED: Final = f".memql/\n{SECRET}\n"
NAME: Final = re.compile("[a-z][a-z0-9]{0,39}")
"""What serves at once in .memql, in a concept's id and in a resource's name."""


def command(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="Made if need be.")] = Path(),
    domain: Annotated[str, typer.Option(help="The name of your domain.")] = "app",
    connector: Annotated[str, typer.Option(help="The name of the other system.")] = "crm",
    as_json: Json = False,
) -> None:
    """Write a project that runs as it is.

    Example: memql init my-project --domain sales --connector erp
    """
    files = _starter(domain, connector)
    if taken := [name for name in files if os.path.lexists(directory / name)]:
        message = f"{directory / taken[0]} exists, so nothing was written; use another folder"
        raise Conflict("file_exists", message)
    try:
        _write(directory, files)
    except OSError as error:
        raise Invalid("path_invalid", f"cannot write {error.filename}: {error.strerror}") from None
    if as_json:
        print_json({"files": [str(directory / name) for name in files]})
        return
    print(*(f"wrote {directory / name}" for name in files), sep="\n")
    print(f"\nRun it:   memql dev {shlex.quote(str(directory))}")
    print(f"Then try: memql call mutation {domain}.addTask id=1 title=Hello")


def _starter(domain: str, connector: str) -> dict[str, str]:
    from memql.connectors.registry import declared_by_build

    _admit("domain", domain, {*core_domains()})
    _admit("connector", connector, {*declared_by_build(), "memql", "secret"})
    sources = {f"{domain}/{file.name}": file for file in sorted((STARTER / "domain").iterdir())}
    sources |= {f"{connector}.yaml": STARTER / "connector.yaml", SECRET: STARTER / SECRET}
    values = {"domain": domain, "connector": connector, "webhook_secret": secrets.token_hex(24)}
    return {
        name: Template(file.read_text(encoding="utf-8")).substitute(values)
        for name, file in sources.items()
    }


def _admit(option: str, name: str, reserved: set[str]) -> None:
    if not NAME.fullmatch(name):
        rule = "up to 40 lower-case letters and digits, and starts with a letter"
        raise Invalid("argument_invalid", f"--{option} is {rule}")
    if name in reserved:
        raise Invalid("argument_invalid", f"the name {name} is taken; choose another --{option}")


def _write(directory: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        opener = partial(os.open, mode=0o600 if name == SECRET else 0o666)
        with open(directory / name, "x", encoding="utf-8", opener=opener) as file:
            file.write(text)
    with (directory / ".gitignore").open("a", encoding="utf-8") as ignored:
        ignored.write(f"\n{UNTRACKED}" if ignored.tell() else UNTRACKED)
