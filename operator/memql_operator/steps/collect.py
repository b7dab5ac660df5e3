"""Runs in a step's pod, once the command has ended: `collect WORKSPACE URL PATTERNS`."""

import asyncio
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Final

from memql.effects.artifacts.uploads import upload
from memql.errors import MemqlError
from memql.language.values import Payload
from memql.pipelines.collecting import collect

REPORT: Final = Path("/dev/termination-log")
LONGEST_MESSAGE: Final = 500
"""The kubelet cuts a report short, and the sooner the more containers there are."""


async def upload_all(workspace: Path, url: str, token: str, patterns: Sequence[str]) -> Payload:
    """Gives the report: a `fault`, or the positions of the patterns that are `unmatched`."""
    try:
        files, unmatched = collect(workspace, patterns)
        for path, file in files.items():
            with file.open("rb") as content:
                await upload(url, token, path, content)
    except MemqlError as error:
        return _fault(error.code, error.message)
    except OSError as error:
        return _fault("pipeline_artifact_invalid", f"an artifact cannot be read: {error}")
    return {"unmatched": [patterns.index(pattern) for pattern in unmatched]}


def _fault(code: str, message: str) -> Payload:
    return {"fault": {"code": code, "message": message[:LONGEST_MESSAGE]}}


def main(workspace: str, url: str, patterns: str) -> None:
    work = upload_all(Path(workspace), url, os.environ["CREDENTIAL"], json.loads(patterns))
    REPORT.write_text(json.dumps(asyncio.run(work)))


if __name__ == "__main__":
    main(*sys.argv[1:])
