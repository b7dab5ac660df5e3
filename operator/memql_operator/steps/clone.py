"""Runs in a step's pod, before the command: `clone WORKSPACE URL SHA`."""

import asyncio
import json
import os
import sys
from pathlib import Path

from memql.errors import MemqlError
from memql.pipelines.source.git import Repository


def main(workspace: str, url: str, sha: str) -> None:
    os.umask(0o002)  # the command may run as another user of the volume's group
    try:
        repository = Repository(url, json.loads(os.environ["CREDENTIAL"]))
        asyncio.run(repository.checkout(sha, Path(workspace)))
    except MemqlError as error:
        sys.exit(error.message)


if __name__ == "__main__":
    main(*sys.argv[1:])
