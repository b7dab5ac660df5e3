"""Creates a step's Job and lets it run, at most once, however often the operator is replaced.

The Job is created suspended, the database takes its uid, and only then is it resumed. So a Job
that the database does not know has never run, and one that it knows is never created again.
"""

import json
from dataclasses import dataclass
from datetime import timedelta
from typing import Final

from memql.coordination.helm import Release
from memql.effects.artifacts import grants
from memql.errors import Forbidden, MemqlError
from memql.pipelines.collecting import MAX_BYTES
from memql.pipelines.credentials import SecretLookup, secret_named
from memql.pipelines.intents import UNCERTAIN, Intent, Intents
from memql.pipelines.runs import Runs
from memql.pipelines.source.access import clone_secret
from memql.pipelines.steps import Outcome
from memql_operator.installation import Installation
from memql_operator.kube import Kind, Kube, Object, Rejected, annotations_of, uid_of
from memql_operator.snapshot import SECRET_FIELDS, values_of
from memql_operator.steps import jobs
from memql_operator.steps.progress import QUOTA_FULL, failure

RESUMED_ANNOTATION: Final = "memql.io/resumed"
"""If someone suspends the Job later, resuming it again would start a second pod."""


@dataclass(frozen=True)
class Launched:
    uid: str
    secrets: list[str]
    """As the command has them, even if they have been rotated since."""


@dataclass(frozen=True)
class Launcher:
    kube: Kube
    installation: Installation
    release: Release
    runs: Runs

    async def launch(self, intent: Intent) -> Launched | Outcome:
        """Adopts the Job if there is one. An outcome says why there will be none."""
        name, intents = jobs.job_name(intent), Intents(self.runs)
        job = await self.kube.find(Kind.JOB, name)
        is_resumed = job is not None and RESUMED_ANNOTATION in annotations_of(job)
        if intent.stop and not is_resumed:
            return intent.stop
        if intent.place and not job:
            return UNCERTAIN
        try:
            job, values = await self._prepare(intent, job)
        except MemqlError as error:
            if isinstance(error, Rejected) and QUOTA_FULL in error.message:
                await intents.note_waiting(intent, error.message)
            elif isinstance(error, Rejected):
                return failure("job_rejected", f"Kubernetes refuses its Job: {error.message}")
            elif not error.code.startswith(("kubernetes_", "database_")):
                return Outcome.of_error(error)
            raise
        uid = uid_of(job)
        if await intents.launch(intent, uid) != uid:
            return UNCERTAIN
        if not is_resumed:
            metadata = {"uid": uid, "annotations": {RESUMED_ANNOTATION: "true"}}
            await self.kube.patch(
                Kind.JOB, name, {"metadata": metadata, "spec": {"suspend": False}}
            )
        return Launched(uid, [values[variable] for variable in intent.step.secrets])

    async def _prepare(self, intent: Intent, job: Object | None) -> tuple[Object, dict[str, str]]:
        """Creates whichever is missing of the Job and its Secret."""
        if job and (secret := await self.kube.find(Kind.SECRET, jobs.job_name(intent))):
            return job, values_of(secret)
        values = await self._values(intent)
        if job is None:
            rendered = jobs.JobRenderer(self.installation, intent).job(self.release.owner)
            job = await self.kube.create(Kind.JOB, rendered)
        await self.kube.create(Kind.SECRET, jobs.step_secret(self.installation, job, values))
        return job, values

    async def _values(self, intent: Intent) -> dict[str, str]:
        lookup, step = await self._read_secrets(intent), intent.step
        values = dict(intent.secrets(lookup))
        if step.image_pull_secret:
            secret_named(lookup, step.image_pull_secret)
        if source := intent.source:
            held = secret_named(lookup, source.secret_ref.name) if source.secret_ref else {}
            values[jobs.CLONE] = json.dumps(await clone_secret(source, held))
        if step.artifacts:
            seconds = self.installation.steps.schedule_seconds + step.timeout_seconds
            values[jobs.COLLECT] = await grants.issue(
                self.runs.db, intent.producer, timedelta(seconds=seconds), MAX_BYTES
            )
        return values

    async def _read_secrets(self, intent: Intent) -> SecretLookup:
        names = [held.name for v, held in intent.allowed.items() if v in intent.step.secrets]
        if intent.step.image_pull_secret:
            names.append(intent.step.image_pull_secret)
        if intent.source and intent.source.secret_ref:
            names.append(intent.source.secret_ref.name)
        found: dict[str, Object] = {}
        for name in set(names):
            if name in self.installation.own_secrets:
                raise Forbidden("secret_reserved", f"the Secret {name} belongs to the installation")
            chosen = {"fieldSelector": f"metadata.name={name},{SECRET_FIELDS}"}
            found |= await self.kube.list(Kind.SECRET, chosen)
        return {name: values_of(secret) for name, secret in found.items()}.get
