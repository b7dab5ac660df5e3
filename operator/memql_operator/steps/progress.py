"""Reads how far a step has got from its pod."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Final

from pydantic import ValidationError

from memql.pipelines.steps import Outcome
from memql.resources.base import Status
from memql.resources.pipeline import Fault
from memql_operator.installation import Steps
from memql_operator.kube import Object, condition_of, unschedulable
from memql_operator.steps.jobs import CLONE, COLLECT, COMMAND, SERVICE

PULL_TROUBLE: Final = {"ErrImagePull", "ImagePullBackOff", "RegistryUnavailable"}
NEVER_PULLED: Final = {"InvalidImageName", "ErrImageNeverPull"}
CREATE_TROUBLE: Final = {"CreateContainerConfigError", "CreateContainerError"}
QUOTA_FULL: Final = "exceeded quota"
HEAD_START_SECONDS: Final = 2
"""On the kubelet's own deadline, which would report a stuck step as a slow one."""


@dataclass(frozen=True)
class Stuck:
    """It may yet start. If it has not by `deadline`, a Unix time, this is how it fails."""

    outcome: Outcome
    deadline: float


class Collected(Status):
    """What the collector reports."""

    unmatched: tuple[int, ...] = ()
    fault: Fault | None = None


def failure(code: str, message: str, exit_code: int | None = None) -> Outcome:
    return Outcome(status="failed", code=f"pipeline_{code}", message=message, exit_code=exit_code)


def without_pod(job: Object, events: Sequence[Object], patience: Steps) -> Stuck | None:
    """Given the Job's `FailedCreate` events. Room in a quota is waited for as a node is."""
    if not events:
        return None
    cause = events[-1]["message"]
    seconds = patience.schedule_seconds if QUOTA_FULL in cause else patience.pull_seconds
    outcome = failure("job_rejected", f"Kubernetes refuses its pod: {cause}")
    return Stuck(outcome, _unix(job["metadata"]["creationTimestamp"]) + seconds)


class StepPod:
    def __init__(self, pod: Object) -> None:
        self.name: str = pod["metadata"]["name"]
        self.is_deleted = "deletionTimestamp" in pod["metadata"]
        self._pod = pod
        self._status: Object = pod["status"]
        self._seconds: int = pod["spec"]["activeDeadlineSeconds"]
        listed = (self._status.get(k, ()) for k in ("initContainerStatuses", "containerStatuses"))
        self._containers = {one["name"]: one for statuses in listed for one in statuses}

    @property
    def is_running(self) -> bool:
        return bool(self._state(COMMAND, "running"))

    @property
    def has_begun(self) -> bool:
        """Whether the command has a log."""
        return self.is_running or bool(self._state(COMMAND).get("startedAt"))

    @property
    def is_over(self) -> bool:
        """Whether nothing in it runs, or can start."""
        ended = self._containers and all(map(self._state, self._containers))
        return bool(ended) or self._status.get("phase") in ("Succeeded", "Failed")

    @property
    def collected(self) -> Collected:
        if not (ended := self._state(COLLECT)) or not self.has_begun:
            return Collected()
        try:
            return Collected.model_validate_json(ended.get("message", ""))
        except ValidationError:
            message = f"its artifacts could not be collected: {_last_words(ended)}"
            return Collected(fault=Fault(code="pipeline_executor_error", message=message))

    def outcome(self) -> Outcome | None:
        """A step that got to its end has its result, whatever has become of the pod since."""
        if self._state(self._pod["spec"]["containers"][0]["name"]).get("exitCode") == 0:
            return self._exit()
        return self._interruption() or self._failure()

    def stuck(self, patience: Steps) -> Stuck | None:
        created = _unix(self._pod["metadata"]["creationTimestamp"])
        latest = created + self._seconds - HEAD_START_SECONDS
        if cause := unschedulable(self._pod):
            message = f"its pod cannot be scheduled: {cause}; check roles.step against the nodes"
            deadline = min(created + patience.schedule_seconds, latest)
            return Stuck(failure("job_unschedulable", message), deadline)
        for name, container in self._containers.items():
            waiting = self._state(name, "waiting")
            reason, cause = waiting.get("reason"), waiting.get("message", "")
            if reason in CREATE_TROUBLE:
                outcome = failure("job_rejected", f"its container cannot be created: {cause}")
            elif reason in PULL_TROUBLE | NEVER_PULLED:
                cause = cause.rpartition("ErrImagePull: ")[2]  # the same words while it backs off
                message = f"the image {container['image']} cannot be pulled: {cause}"
                outcome = failure("image_pull_failed", message)
            else:
                continue
            seconds = 0 if reason in NEVER_PULLED else patience.pull_seconds
            return Stuck(outcome, min(self._last_move() + seconds, latest))
        return None

    def _exit(self) -> Outcome:
        ended = self._state(COMMAND)
        code = ended["exitCode"]
        if COLLECT in self._containers and code == 0:  # see jobs.TELL
            told = ended.get("message", "").strip()
            code = int(told) if told.isdecimal() and len(told) <= 3 else 255
        if code and ended.get("reason") == "OOMKilled":
            return failure("step_failed", "it ran out of memory; raise its memoryMiB", code)
        return Outcome.of_exit(code)

    def _interruption(self) -> Outcome | None:
        # The kubelet may report the container that it killed before it reports why.
        ends = filter(None, (self._state(name).get("finishedAt") for name in self._containers))
        is_late = any(_unix(end) >= self._started() + self._seconds for end in ends)
        if is_late or self._status.get("reason") == "DeadlineExceeded":
            message = f"it did not finish within {self._seconds} s; raise its timeout"
            return failure("step_timeout", message)
        disruption = condition_of(self._pod, "DisruptionTarget")
        if self._status.get("reason") or (self.is_deleted and disruption):
            cause = self._status.get("message") or disruption.get("message")
            return failure("node_lost", f"Kubernetes stopped its pod: {cause}")
        if self.is_deleted:
            return failure("node_lost", "its pod was deleted before it had finished")
        return None

    def _failure(self) -> Outcome | None:
        if (clone := self._state(CLONE)).get("exitCode"):
            return failure("clone_failed", _last_words(clone))
        if (command := self._state(COMMAND)).get("reason") == "StartError":
            message = f"its command cannot start; the image needs /bin/sh: {_last_words(command)}"
            return failure("executor_error", message)
        if command.get("exitCode") or self._state(COLLECT):
            return self._exit()
        for name, container in self._containers.items():
            ended = self._state(name) or container.get("lastState", {}).get("terminated")
            if name.startswith(SERVICE) and ended and not self.has_begun:
                message = f"the service {name.removeprefix(SERVICE)} did not get ready"
                return failure("service_failed", f"{message}: {_last_words(ended)}")
        return None

    def _started(self) -> float:
        return _unix(self._status["startTime"])

    def _last_move(self) -> float:
        """When the pod came to its node, or one of its containers last started or ended."""
        states = (state for one in self._containers.values() for state in one["state"].values())
        times = (state.get("finishedAt") or state.get("startedAt") for state in states)
        return max([self._started(), *map(_unix, filter(None, times))])

    def _state(self, container: str, state: str = "terminated") -> Object:
        return dict(self._containers.get(container, {}).get("state", {}).get(state, {}))


def _last_words(ended: Object) -> str:
    return str(ended.get("message", "").strip() or f"it exited with {ended['exitCode']}")


def _unix(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()
