from datetime import UTC, datetime

import pytest

from memql_operator.installation import Steps
from memql_operator.steps.progress import StepPod, without_pod

PATIENCE = Steps(scheduleSeconds=300, pullSeconds=60)
RUNNING = {"running": {"startedAt": "1970-01-01T00:00:05Z"}}
NOT_YET = {"waiting": {"reason": "PodInitializing"}}
EVICTED = {"reason": "Evicted", "message": "The node was low on memory."}


def at(second):
    return datetime.fromtimestamp(second, UTC).isoformat()


def exited(code, second=10, **more):
    return {"terminated": {"exitCode": code, "startedAt": at(5), "finishedAt": at(second), **more}}


def pod(states, timeout=600, is_deleted=False, **status):
    """Made at the second 0. `states` is by container, and the last is the pod's main one."""
    listed = [{"name": name, "image": "img", "state": state} for name, state in states.items()]
    return StepPod(
        {
            "metadata": {"name": "p", "creationTimestamp": at(0)}
            | ({"deletionTimestamp": at(20)} if is_deleted else {}),
            "spec": {"activeDeadlineSeconds": timeout, "containers": listed[-1:]},
            "status": {"startTime": at(0), "containerStatuses": listed, **status},
        }
    )


@pytest.mark.parametrize(
    ("found", "code", "exit_code"),
    [
        (pod({"command": exited(0)}), None, 0),
        (pod({"command": exited(3)}), "step_failed", 3),
        (pod({"command": exited(0, message="0\n"), "collect": exited(0)}), None, 0),
        (pod({"command": exited(0, message="7\n"), "collect": exited(0)}), "step_failed", 7),
        (pod({"command": exited(0), "collect": exited(0)}), "step_failed", 255),
        (pod({"command": exited(137, reason="OOMKilled"), "collect": NOT_YET}), "step_failed", 137),
        (pod({"command": exited(128, reason="StartError")}), "executor_error", None),
        (pod({"clone": exited(1), "command": NOT_YET}), "clone_failed", None),
        (pod({"service-db": exited(1), "command": NOT_YET}), "service_failed", None),
        (pod({"service-db": exited(137), "command": exited(0)}), None, 0),
        (pod({"command": exited(137, second=602)}), "step_timeout", None),
        (pod({"command": NOT_YET}, reason="DeadlineExceeded"), "step_timeout", None),
        (pod({"command": exited(137)}, **EVICTED), "node_lost", None),
        (pod({"command": RUNNING}, is_deleted=True), "node_lost", None),
        (pod({"command": exited(0)}, is_deleted=True), None, 0),
    ],
)
def test_an_ended_pod_gives_its_outcome(found, code, exit_code):
    outcome = found.outcome()
    assert (outcome.code, outcome.exit_code) == (code and f"pipeline_{code}", exit_code)
    assert outcome.status == ("failed" if code else "succeeded")


@pytest.mark.parametrize(
    "states",
    [
        {"command": NOT_YET},
        {"service-db": exited(1), "command": RUNNING},
        {"command": exited(0, message="7"), "collect": RUNNING},
    ],
)
def test_a_pod_at_work_has_no_outcome_and_is_not_stuck(states):
    assert (pod(states).outcome(), pod(states).stuck(PATIENCE)) == (None, None)


def test_a_collector_that_dies_is_a_fault_beside_the_commands_own_result():
    found = pod({"command": exited(0, message="0"), "collect": exited(1, message="Traceback")})
    assert found.outcome().status == "succeeded"
    assert "could not be collected: Traceback" in found.collected.fault.message


def test_an_image_has_its_time_from_when_its_turn_came_and_a_bad_name_has_none():
    def deadline(reason, **more):
        states = {"clone": exited(0, second=100), "command": {"waiting": {"reason": reason}}}
        stuck = pod(states, **more).stuck(PATIENCE)
        assert stuck.outcome.code == "pipeline_image_pull_failed"
        return stuck.deadline

    assert deadline("ImagePullBackOff") == 160
    assert deadline("InvalidImageName") == 100
    assert deadline("ImagePullBackOff", timeout=120) < 120


def test_a_job_waits_longer_for_a_quota_than_for_a_policy():
    def deadline(cause):
        job = {"metadata": {"creationTimestamp": at(0)}}
        return without_pod(job, [{"message": cause}], PATIENCE).deadline

    assert (deadline("forbidden: exceeded quota: ci"), deadline("violates PodSecurity")) == (
        300,
        60,
    )
