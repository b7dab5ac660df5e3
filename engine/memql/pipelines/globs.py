"""Patterns over the paths of a repository or a workspace: `**`, `*` and `?`, from the root."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile


class Glob:
    def __init__(self, pattern: str) -> None:
        """Raises `ValueError`, saying what to write instead."""
        self._parts = pattern.removeprefix("./").removesuffix("/").split("/")
        if {"", ".", ".."} & set(self._parts):
            raise ValueError("write a path from the root, with no leading / and no ..")
        if set(pattern) & set("[]{}\\"):
            raise ValueError("only **, * and ? are patterns; list the choices one by one")
        if any("**" in part and part != "**" for part in self._parts):
            raise ValueError("** stands for whole directories, as in src/**/*.py")

    @property
    def fixed_part(self) -> str:
        """The path under which every match is."""
        return "/".join(takewhile(lambda part: not set(part) & set("*?"), self._parts))

    def matches(self, path: str) -> bool:
        """Whether it matches the path, or a directory that the path is in."""
        names = path.split("/")
        reached = {0}
        for part in self._parts:
            if part == "**":
                reached = set(range(min(reached), len(names) + 1))
            else:
                reached = {n + 1 for n in reached if n < len(names) and fnmatchcase(names[n], part)}
            if not reached:
                return False
        return True


class Bucket:
    """The paths that some pattern matches, less those of any pattern that starts with `!`."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._wanted = [Glob(p) for p in patterns if not p.startswith("!")]
        self._unwanted = [Glob(p[1:]) for p in patterns if p.startswith("!")]
        if not self._wanted:
            raise ValueError("give at least one pattern that does not start with !")

    def has_any(self, paths: Iterable[str]) -> bool:
        return any(map(self._has, paths))

    def _has(self, path: str) -> bool:
        is_wanted = any(glob.matches(path) for glob in self._wanted)
        return is_wanted and not any(glob.matches(path) for glob in self._unwanted)
