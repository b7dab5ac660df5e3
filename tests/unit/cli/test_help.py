"""Every `--help` has an example that the command would accept."""

import re

import pytest
from typer.testing import CliRunner

from memql.cli.main import app
from tests.manual import CLI, command_lines, parse


def walk(command, path):
    yield " ".join(path)
    for name, child in getattr(command, "commands", {}).items():
        yield from walk(child, [*path, name])


@pytest.mark.parametrize("command", list(walk(CLI, ["memql"])))
def test_its_help_has_an_example_of_itself(command):
    shown = CliRunner().invoke(app, [*command.split()[1:], "--help"], terminal_width=200).output

    [example] = re.findall(r"Example: (.*)", shown)
    assert example.startswith(command.removesuffix(" ask"))  # which may be left out
    for line in command_lines(example):
        parse(line)
