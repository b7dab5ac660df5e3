"""Loads named statements from the `.sql` file beside a module, and quotes what SQL must hold."""

import re
from pathlib import Path


def statements(module_file: str) -> dict[str, str]:
    """Each statement starts at a line `-- name: <name>`."""
    text = Path(module_file).with_suffix(".sql").read_text(encoding="utf-8")
    _, *parts = re.split(r"^-- name: (\w+)\n", text, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """For DDL and index expressions, which take no parameters."""
    return "'" + text.replace("'", "''") + "'"
