"""Builds a step's intent, as the operator takes it."""

from datetime import UTC, datetime
from uuid import UUID

from memql.pipelines.intents import Intent
from memql.pipelines.records import Plan, Trigger
from memql.pipelines.steps import Step

SHA = "a" * 40


def step(**given):
    usual = {"key": "test.unit", "run": "true", "image": "python:3", "timeout_seconds": 600}
    return Step(stage="test", stage_index=0, kind="command", **usual | given)


def intent(source=None, run_id=1, **given):
    return Intent(
        run=UUID(int=run_id),
        step=step(**given),
        pipeline="checks",
        attempt=1,
        created_by="ada",
        trigger=Trigger(sha=SHA),
        plan=Plan(name="checks", mode="full", version=SHA, workflow="w", fingerprint="f"),
        source=source,
        deadline=datetime.now(UTC),
        taken_at=datetime.now(UTC),
    )
