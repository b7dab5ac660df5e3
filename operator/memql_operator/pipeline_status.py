"""Renders the status of a Pipeline and of a PipelineRun."""

from typing import Final

from memql.language.program import Program
from memql.pipelines import compiler
from memql.pipelines.records import Run
from memql.pipelines.source.access import webhook_keys
from memql.resources.pipeline import Fault, LastRun, PipelineSpec, PipelineStatus
from memql.resources.pipeline_run import PipelineRunSpec, PipelineRunStatus
from memql.resources.refusals import Refused
from memql.roles import AGENT, BFF
from memql_operator.conditions import Finding, Reason, conditions
from memql_operator.fleet import Fleet
from memql_operator.installation import ARTIFACTS
from memql_operator.kube import Object, name_of
from memql_operator.pipelines import Pipelines, was_opened
from memql_operator.proposals import spec_of
from memql_operator.snapshot import Snapshot

CONCLUDED: Final = {
    "success": Reason.SUCCEEDED,
    "failure": Reason.FAILED,
    "cancelled": Reason.CANCELLED,
    "refused": Reason.REFUSED,
}
UNDECLARED: Final = Finding(Reason.PROGRESSING, "waiting for an agent pod with its Secrets")
LOST: Final = Fault(
    code="pipeline_run_unknown",
    message="the database no longer has this run; see what it did, then create another",
)


def pipeline_status(
    body: Object,
    pipelines: Pipelines,
    program: Program,
    last: Run | None,
    fleet: Fleet,
    now: str,
) -> PipelineStatus:
    name = name_of(body)
    if error := pipelines.refused.get(name):
        faults = [Fault(code=each.code, message=each.message) for each in error.refusals]
    else:
        faults = compiler.faults(pipelines.written[name], program)
    if faults:
        reserved = faults[0].code == "secret_reserved"
        ready = Finding(Reason.SECRET_RESERVED if reserved else Reason.REFUSED, _told(faults[0]))
    else:
        ready = (
            _missing_secret(pipelines.written[name], fleet.snapshot)
            or _delay(name, pipelines, fleet)
            or Finding(Reason.SERVING, "ready to run")
        )
    trouble = fleet.trouble(AGENT) or fleet.trouble(ARTIFACTS)
    return PipelineStatus(
        observed_generation=body["metadata"]["generation"],
        conditions=conditions(body, now, {"Ready": ready}, {"Degraded": trouble}),
        refusals=faults,
        last_run=LastRun.model_validate(last.shown()) if last else None,
    )


def run_status(
    body: Object, run: Run | None, pipelines: Pipelines, fleet: Fleet, now: str
) -> PipelineRunStatus:
    status = PipelineRunStatus.model_validate(run.shown() if run else body["status"])
    if not (run or status.conclusion) and was_opened(body):
        lost = {"phase": "completed", "conclusion": "failure", "refusals": [LOST]}
        status = status.model_copy(update=lost)
    if status.conclusion:
        ready = Finding(CONCLUDED[status.conclusion], _verdict(status))
    elif run:
        ready = _progress(run, fleet)
    else:
        ready = _why_unopened(body, pipelines)
    flags = {"Finished": ready if status.conclusion else None}
    return status.model_copy(
        update={
            "observed_generation": body["metadata"]["generation"],
            "conditions": conditions(body, now, {"Ready": ready}, flags),
        }
    )


def _missing_secret(spec: PipelineSpec, snapshot: Snapshot) -> Finding | None:
    for name in sorted(spec.secret_names() - snapshot.secrets.keys()):
        return Finding(Reason.SECRET_MISSING, f"the Secret {name} does not exist; create it")
    for variable, held in spec.secrets.items():
        if (key := held.key or variable) not in (snapshot.secret(held.name) or {}):
            message = f"the Secret {held.name} has no value for {key}; add it"
            return Finding(Reason.SECRET_INCOMPLETE, message)
    return None


def _delay(name: str, pipelines: Pipelines, fleet: Fleet) -> Finding | None:
    if absence := fleet.absence(AGENT) or fleet.absence(BFF):
        return absence
    spec = pipelines.written[name]
    is_stale = spec.agent_secrets() and not fleet.has_current_secrets(AGENT)
    if is_stale or not pipelines.is_in_force(name):
        return UNDECLARED
    keys = webhook_keys(name, spec, fleet.snapshot.secret)
    if not all(fleet.verifies(*each) for each in keys.items()):
        return Finding(Reason.PROGRESSING, "waiting for bff to get its webhook keys")
    return None


def _why_unopened(body: Object, pipelines: Pipelines) -> Finding:
    try:
        name = spec_of(PipelineRunSpec, body).pipeline
    except Refused as error:
        return Finding(Reason.REFUSED, error.message)
    if name in pipelines.written:
        return UNDECLARED
    if refused := pipelines.refused.get(name):
        message = f"waiting for the Pipeline {name} to be fixed: {refused.message}"
    else:
        message = f"there is no Pipeline named {name}; this runs once there is"
    return Finding(Reason.PIPELINE_MISSING, message)


def _progress(run: Run, fleet: Fleet) -> Finding:
    running = [record for record in run.steps if record.status == "running"]
    for record in running:
        if record.waiting:
            return Finding(Reason.STEP_WAITING, f"{record.step.key}: {record.waiting}")
    if running:
        return Finding(Reason.PROGRESSING, f"running {', '.join(r.step.key for r in running)}")
    return fleet.absence(AGENT) or Finding(Reason.PROGRESSING, run.phase.replace("_", " "))


def _verdict(status: PipelineRunStatus) -> str:
    if status.conclusion == "success":
        passed = sum(step.status == "succeeded" for step in status.steps)
        return f"{passed} of {len(status.steps)} steps ran, and passed"
    ended = [step for step in status.steps if step.status in ("failed", "cancelled")]
    unpassed = ended or [step for step in status.steps if step.status != "succeeded"]
    causes = (
        *map(_told, status.refusals),
        *(f"{step.key} {step.status}: {step.message}" for step in unpassed if step.message),
    )
    return next(iter(causes), f"the run ended as {status.conclusion}")


def _told(fault: Fault) -> str:
    return f"{fault.scope}: {fault.message}" if fault.scope else fault.message
