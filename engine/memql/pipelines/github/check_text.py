"""A run as a check run shows it.

Only names that the manifest's schema confines are written as Markdown. All other text goes into
indented blocks, which have no closing mark for it to forge.
"""

import re
from collections import Counter
from collections.abc import Mapping
from itertools import groupby
from typing import Final

from memql.language.values import Payload, format_instant
from memql.pipelines.records import Run, StepRecord

MAX_BYTES: Final = 65_535
SHOWN_FAILURES: Final = 10
TAIL_CHARACTERS: Final = 4000
CONCLUSIONS: Final = {
    "success": "success",
    "failure": "failure",
    "cancelled": "cancelled",
    "refused": "failure",  # GitHub lets a neutral or a skipped check pass for a green one
}
_UNPRINTABLE: Final = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0e-\x1f\x7f]")


def failed_steps(run: Run) -> list[StepRecord]:
    return [record for record in run.steps if record.status == "failed"][:SHOWN_FAILURES]


def check_fields(run: Run, tails: Mapping[str, str]) -> Payload:
    """`tails` are the ends of the failed steps' logs, already masked."""
    output = {"title": _title(run), "summary": _cut(_summary(run)), "text": ""}
    for record in failed_steps(run):
        assert record.outcome
        cause = _block(f"{record.outcome.code}: {record.outcome.message}")
        output["text"] += f"### `{record.step.key}`\n\n{cause}{_block(tails[record.step.key])}"
    fields = {
        "started_at": format_instant(run.started_at or run.created_at),
        "output": {**output, "text": _cut(output["text"])},
    }
    if run.conclusion:
        return {**fields, "status": "completed", "conclusion": CONCLUSIONS[run.conclusion]}
    return {**fields, "status": "in_progress"}


def _title(run: Run) -> str:
    failed = failed_steps(run)
    waiting = [record for record in run.steps if record.outcome is None]
    match run.conclusion:
        case "success":
            return "Passed"
        case "cancelled":
            return "Cancelled"
        case "refused":
            return "Not run"
        case "failure":
            return f"Failed in {failed[0].step.stage}" if failed else "Failed"
    return f"Running {waiting[0].step.stage}" if waiting else "Running"


def _summary(run: Run) -> str:
    parts = [f"Attempt {run.attempt}. To see it all: `memql pipeline show {run.id}`\n\n"]
    if run.cancelled_by:
        parts.append(_block(f"cancelled by {run.cancelled_by}"))
    if run.fault:
        parts.append(_block(f"{run.fault.code}: {run.fault.message}"))
    if run.steps:
        parts.append("| Stage | Steps |\n|---|---|\n")
    for stage, records in groupby(run.steps, lambda record: record.step.stage):
        counts = Counter(record.status for record in records)
        parts.append(f"| `{stage}` | {', '.join(f'{n} {s}' for s, n in counts.items())} |\n")
    return "".join(parts)


def _block(text: str) -> str:
    lines = _UNPRINTABLE.sub("", text)[-TAIL_CHARACTERS:].splitlines()
    return "".join(f"    {line}\n" for line in lines) + "\n"


def _cut(text: str) -> str:
    return text.encode()[:MAX_BYTES].decode(errors="ignore")
