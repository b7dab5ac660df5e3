"""Gives the notification templates the facts of a run, and checks what they make of them."""

from datetime import timedelta

from pydantic import Field, ValidationError

from memql.errors import Invalid
from memql.language.scope import Ambient
from memql.language.values import Payload
from memql.pipelines.records import Run
from memql.pipelines.steps import Step
from memql.pipelines.templates import Pinned
from memql.resources.base import Model, field_problems


class Copy(Model):
    username: str
    subject: str
    headline: str
    title: str
    lines: list[str]
    color: int = Field(ge=0, le=0xFFFFFF)


async def write_notice(
    run: Run, step: Step, previous_failed: bool, pinned: Pinned, ambient: Ambient
) -> Payload:
    """The same for a successor, since it is of the run as it was when the step was asked for."""
    asked_at = run.by_key[step.key].intended_at
    assert run.plan and asked_at
    ended = [r for r in run.steps if r.finished_at and r.finished_at <= asked_at]
    failures = [(r.step, r.outcome) for r in ended if r.outcome and not r.outcome.is_pass]
    failures.sort(key=lambda failure: failure[1].status == "skipped")  # the cause comes first
    facts: Payload = {"failed": bool(failures), "previousFailed": previous_failed}
    outcome = await pinned.outcome.run(facts, ambient)

    trigger = run.trigger
    facts = {
        "eventName": trigger.event,
        "outcome": outcome,
        "pipeline": run.plan.name,
        "version": run.plan.version,
        "sha": trigger.sha,
        "shortSha": trigger.sha and trigger.sha[:7],
        "branch": trigger.branch,
        "prNumber": trigger.pull_request,
        "commitTitle": trigger.title,
        "stageCount": len({record.step.stage for record in ended}),
        "duration": str(timedelta(seconds=round((asked_at - run.created_at).total_seconds()))),
    }
    for failed, receipt in failures[:1]:
        facts |= {"failedStage": failed.stage, "failedStep": failed.key}
        facts |= {"failedCode": receipt.code, "failedMessage": receipt.message}
    try:
        copy = Copy.model_validate(await pinned.copy.run(facts, ambient))
    except ValidationError as error:
        message = f"{pinned.copy.name} gave no notification: {field_problems(error, 'result')[0]}"
        raise Invalid("pipeline_notify_failed", message) from None
    return copy.model_dump() | {"outcome": outcome, "links": [dict(link) for link in step.links]}
