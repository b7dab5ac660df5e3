"""The manual's examples, for tests to run."""

import asyncio
import itertools
import os
import re
import shlex
import sys
import textwrap
from pathlib import Path

import typer

from memql.cli.main import app
from tests.harness import ROOT

DOCS = ROOT / "docs"
CLI = typer.main.get_command(app)
COMMAND = r"(?:^(?:\$ )?(?:\w+=\S+ )*|[&|] |\$\()memql (?=(.*))"


def blocks(page, language):
    """The text of each fenced block in that language, a pattern. `page` is relative to docs/."""
    text = (DOCS / page).read_text(encoding="utf-8")
    found = re.findall(rf"^ *```(?:{language})\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE)
    return [textwrap.dedent(block) for block in found]


def command_lines(script):
    """The arguments of each `memql` command in a script, before any expansion."""
    found = []
    for line in re.findall(COMMAND, script.replace("\\\n", ""), re.MULTILINE):
        words = shlex.shlex(line, posix=True, punctuation_chars=True)
        words.whitespace_split = True
        found.append(list(itertools.takewhile(lambda word: word.strip("|&;<>)"), words)))
    return found


def parse(arguments, command=CLI):
    """Raises as `memql` would for a wrong name, option or argument, and runs nothing."""
    try:
        context = command.make_context("memql", list(arguments))
    except typer.BadParameter as error:
        if not re.search("does not exist|No such file", error.message):
            raise
        return
    if hasattr(command, "commands"):
        _, child, rest = command.resolve_command(context, context._protected_args + context.args)
        parse(rest, child)


async def shell(script, folder, **env):
    """What it printed. Each command must succeed."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    process = await asyncio.create_subprocess_exec(
        *("bash", "-eo", "pipefail", "-c", script),
        cwd=folder,
        env=os.environ | env | {"PATH": path},
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    printed = (await process.communicate())[0].decode()
    assert process.returncode == 0, printed
    return printed
