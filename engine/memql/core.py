"""The core domains, which ship inside the package."""

import functools
from pathlib import Path


@functools.cache
def core_domains() -> dict[str, dict[str, str]]:
    """From each domain's name to its files' text."""
    root = Path(__file__).with_name("dsl")
    return {
        domain.name: {
            file.relative_to(domain).as_posix(): file.read_text(encoding="utf-8")
            for file in sorted(domain.rglob("*"))
            if file.is_file()
        }
        for domain in sorted(root.iterdir())
    }
