"""Waits for backfills and reconciles, with a progress bar each, and reports how they ended."""

import asyncio
import textwrap
import time
from collections.abc import Sequence
from typing import Final

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from memql.cli.output import print_json, print_table, tell
from memql.client import Client
from memql.errors import Conflict
from memql.language.values import Payload

POLL_SECONDS: Final = 0.1
BLOCKED_SECONDS: Final = 2
"""Long enough for a drain to notice a Secret or a spec that has only just been mended."""
UNCLAIMED_SECONDS: Final = 10


async def run(client: Client, builtin: str, args: Payload) -> list[Payload]:
    jobs: list[Payload] = await client.builtin(builtin, **args)
    started = moving_at = time.monotonic()
    has_warned = False
    with _bars() as bars:
        tasks = [bars.add_task(job["conceptId"], total=None, note="") for job in jobs]
        while waiting := [job for job in jobs if "finishedAt" not in job]:
            now = time.monotonic()
            if not all("blockedBy" in job for job in waiting):
                moving_at = now
            elif now > moving_at + BLOCKED_SECONDS:
                message = "the {kind} of {conceptId} is queued, but {blockedBy}".format(
                    **waiting[0]
                )
                raise Conflict("sync_blocked", message)
            is_unclaimed = all(job["status"] == "queued" for job in waiting)
            if is_unclaimed and now > started + UNCLAIMED_SECONDS and not has_warned:
                tell("Still queued: another job is ahead, or the connector's drain is not running.")
                has_warned = True
            await asyncio.sleep(POLL_SECONDS)
            jobs = [
                await client.builtin("platform.datasyncJob", jobId=job["id"])
                if job in waiting
                else job
                for job in jobs
            ]
            for task, job in zip(tasks, jobs, strict=True):
                total = max(job["expected"], job["checked"]) if job.get("expected") else None
                note = textwrap.shorten(job.get("obstacle") or job["status"], 32)
                bars.update(task, completed=job["checked"], total=total, note=note)
    return jobs


def _bars() -> Progress:
    console = Console(stderr=True)
    return Progress(
        TextColumn("{task.description}"),
        BarColumn(),
        TextColumn("{task.completed:,} records"),
        TimeElapsedColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )


def report(jobs: Sequence[Payload], as_json: bool) -> bool:
    """Answers whether all went well. A domain that cannot be read is skipped, unless all are."""
    if as_json:
        print_json(jobs)
    else:
        _print(jobs)
    statuses = {job["status"] for job in jobs}
    went_well = "complete" in statuses and "failed" not in statuses
    for job in jobs:
        if job["status"] == "failed" or statuses == {"skipped"}:
            tell(f"error: the {job['kind']} of {job['conceptId']} did not finish: {job['error']}")
    return went_well


def _print(jobs: Sequence[Payload]) -> None:
    counts = {"checked": "checked", "drift": "drift", "healed": "applied", "set aside": "rejected"}
    if jobs[0]["kind"] == "backfill":
        counts = {
            "read": "checked",
            "written": "applied",
            "stale": "stale",
            "set aside": "rejected",
        }
    rows = ((job["conceptId"], job["status"], *(job[c] for c in counts.values())) for job in jobs)
    print_table(("concept", "status", *counts), rows)
    differences = [
        (job["conceptId"], row["id"], row["kind"], ", ".join(row["fields"]), row.get("error"))
        for job in jobs
        for row in job["differences"]
        if job["dryRun"] or row["kind"] in ("rejected", "older")
    ]
    if differences:
        print()
        print_table(("concept", "id", "difference", "fields", "why"), differences)
        if any(job["drift"] + job["rejected"] > len(job["differences"]) for job in jobs):
            tell("There are more; only the first are listed.")
