"""Prints labels into the folder LABELS, and waits while that holds a file named `paused`."""

import asyncio
import os
from pathlib import Path

from memql.worker import Absent, Call, Failure, Worker

FOLDER = Path(os.environ.get("LABELS", "."))


def file_of(call: Call) -> Path:
    """Naming it after the operation is what makes a lookup possible."""
    return FOLDER / f"{call.operation}.txt"


async def print_label(call: Call) -> dict[str, str]:
    if not call.arguments["text"].strip():
        raise Failure("label_blank", "a label needs some text")
    await call.log("waiting for the printer")
    while (FOLDER / "paused").exists():
        await asyncio.sleep(0.1)
    with file_of(call).open("a", encoding="utf-8") as label:
        print(call.arguments["text"], file=label)
    await call.log("printed")
    return {"file": file_of(call).name}


async def find_label(call: Call) -> dict[str, str]:
    if not file_of(call).exists():
        raise Absent
    return {"file": file_of(call).name}


if __name__ == "__main__":
    worker = Worker.from_environment()
    worker.serves("integration.labels.print", "write", lookup=find_label)(print_label)
    worker.main()
