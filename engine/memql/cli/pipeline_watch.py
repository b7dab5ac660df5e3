"""Follows a pipeline's run: its steps as they move, or its logs as they grow."""

import asyncio
import time
from typing import Final

from memql.cli.output import print_json, tell
from memql.cli.remote import read_patiently
from memql.client import Client
from memql.language.values import Payload

FIRST_PAUSE: Final = 0.05
LONGEST_PAUSE: Final = 0.5
UNCLAIMED_SECONDS: Final = 30


async def ended(client: Client, run: Payload) -> Payload:
    tell(f"Run {run['runId']}. Its output: memql pipeline logs {run['runId']} --follow")
    told: dict[str, str] = {}
    pause, warn_at = FIRST_PAUSE, time.monotonic() + UNCLAIMED_SECONDS
    while "conclusion" not in run:
        await asyncio.sleep(pause)
        pause = min(pause * 1.3, LONGEST_PAUSE)
        run = await read_patiently(client, "pipelines.pipelinesShow", runId=run["runId"])
        if run["phase"] == "queued" and time.monotonic() > warn_at:
            tell("Still queued: other runs are ahead, or no agent pod is running.")
            warn_at = float("inf")
        for step in run["steps"]:
            is_waiting = step["status"] == "running" and "message" in step
            state = step["message"] if is_waiting else step["status"]
            if state != told.get(step["key"], "pending"):
                told[step["key"]] = state
                tell(f"{step['key']}: {state}")
    return run


async def print_logs(
    client: Client, run_id: str, only: str | None, follow: bool, as_json: bool
) -> None:
    positions: dict[str, int] = {}
    over: set[str] = set()
    while True:
        run = await read_patiently(client, "pipelines.pipelinesShow", runId=run_id)
        keys = [step["key"] for step in run["steps"] if step["status"] != "pending"]
        if only and (run["steps"] or "conclusion" in run):
            keys = [only]
        for key in keys:
            while key not in over:
                place = {"runId": run_id, "stepKey": key, "after": positions.get(key)}
                page = await read_patiently(client, "pipelines.pipelinesLog", **place)
                positions[key] = page["next"]
                if page["isOver"]:
                    over.add(key)
                if not page["text"]:
                    break
                _print(key, page["text"], only is None, as_json)
        if not follow or only in over or "conclusion" in run:
            return
        await asyncio.sleep(LONGEST_PAUSE / 2)


def _print(key: str, text: str, with_key: bool, as_json: bool) -> None:
    if as_json:
        print_json({"step": key, "text": text}, indent=-1)
    elif with_key:
        print("".join(f"{key} | {line}\n" for line in text.splitlines()), end="", flush=True)
    else:
        print(text, end="", flush=True)
