"""Finds a step's artifacts in its workspace. It runs inside the step's pod too."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Final

from memql.errors import Invalid, TooLarge
from memql.pipelines.globs import Glob

MAX_FILES: Final = 1024
MAX_BYTES: Final = 4 << 30
"""Of all the artifacts of one step."""


def collect(workspace: Path, patterns: Iterable[str]) -> tuple[dict[str, Path], list[str]]:
    """The regular files by their path in the workspace, and the patterns that matched none.

    A pattern that matches a directory takes all that is under it. Call it once the command and
    all that it started have ended, so that nothing can swap a file for a link afterwards.
    """
    if workspace.is_symlink():
        raise _escapes(".")
    try:
        return _collect(workspace.resolve(), patterns)
    except OSError as error:
        message = f"cannot read the artifact {error.filename!a:.200}: {error.strerror}"
        raise Invalid("pipeline_artifact_invalid", message) from None


def _collect(root: Path, patterns: Iterable[str]) -> tuple[dict[str, Path], list[str]]:
    files: dict[str, Path] = {}
    unmatched = []
    for pattern in patterns:
        is_matched = False
        for name, file in _matches(root, Glob(pattern)):
            files[name], is_matched = file, True
            if len(files) > MAX_FILES:
                message = f"a step may keep {MAX_FILES} files; put them in one archive"
                raise TooLarge("pipeline_artifact_too_large", message)
        if not is_matched:
            unmatched.append(pattern)
    if sum(file.stat().st_size for file in files.values()) > MAX_BYTES:
        message = (
            f"a step may keep {MAX_BYTES >> 30} GiB of artifacts; keep fewer, or split the step"
        )
        raise TooLarge("pipeline_artifact_too_large", message)
    return dict(sorted(files.items())), unmatched


def _matches(root: Path, glob: Glob) -> Iterator[tuple[str, Path]]:
    start = root / glob.fixed_part
    _inside(root, start)
    for path in _walk(start):
        name = path.relative_to(root).as_posix()
        if glob.matches(name) and (file := _inside(root, path)).is_file():
            yield name, file


def _walk(start: Path) -> Iterator[Path]:
    """Links are listed, and not followed."""
    yield start
    for folder, folders, names in os.walk(start):
        folders[:] = (name for name in folders if name != ".git")
        yield from (Path(folder, name) for name in (*folders, *names))


def _inside(root: Path, path: Path) -> Path:
    real = Path(os.path.realpath(path))
    if not real.is_relative_to(root):
        raise _escapes(os.path.relpath(path, root))
    return real


def _escapes(name: str) -> Invalid:
    message = f"the artifact {name!a} leads out of the workspace; copy the file into it"
    return Invalid("pipeline_artifact_invalid", message)
