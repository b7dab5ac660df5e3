"""GitHub's webhooks. Nothing is staged: the run that a delivery opens is what makes it durable.

GitHub signs only the body, so no header has a say in what a delivery means.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias
from urllib.parse import unquote_to_bytes
from uuid import UUID, uuid4, uuid5

import msgspec
from pydantic import ValidationError

from memql.connectors.signatures import GITHUB
from memql.errors import Conflict, Invalid, Unauthenticated
from memql.language.values import Payload, parse_json
from memql.pipelines.credentials import SecretLookup
from memql.pipelines.github.pulls import Pull, supersede
from memql.pipelines.records import Run, Trigger
from memql.pipelines.runs import Runs
from memql.pipelines.source.access import keyring_name, webhook_keys
from memql.resources.pipeline import PipelineSpec
from memql.resources.pipeline_source import Source
from memql.store.sql import statements
from memql.sync.texts import printable

Keyring: TypeAlias = Callable[[str], Sequence[str]]

SQL = statements(__file__)


class Webhooks:
    def __init__(self, runs: Runs, secrets: SecretLookup) -> None:
        self._runs = runs
        self._secrets = secrets

    async def receive(self, headers: Mapping[str, str], body: bytes, keyring: Keyring) -> list[str]:
        """Gives the runs that stand for it: one for each Pipeline that it is signed for and about.

        An App has one URL and one key for all its repositories.
        """
        signed_for = {
            name: spec.source
            for name, spec in (await self._runs.specs()).items()
            if spec.source and GITHUB(headers, body, self._keys(name, spec, keyring))
        }
        if not signed_for:
            message = "the signature is missing, or not by the webhookSecret of any Pipeline"
            raise Unauthenticated("signature_invalid", message)
        event, by = _parsed(body), f"webhook:{hashlib.sha256(body).hexdigest()[:12]}"
        try:
            runs = [
                await self._answer(name, source, event, by)
                for name, source in signed_for.items()
                if _is_about(source, event)
            ]
        except (ValidationError, msgspec.ValidationError):
            raise Invalid("webhook_invalid", "the event is not as GitHub writes it") from None
        return [str(run.id) for run in runs if run]

    def _keys(self, name: str, spec: PipelineSpec, keyring: Keyring) -> Sequence[str]:
        """On a cluster `bff` has only the keyring, and `memql dev` has only the Secrets."""
        entry = keyring_name(name)
        return keyring(entry) or webhook_keys(name, spec, self._secrets).get(entry, ())

    async def _answer(self, name: str, source: Source, event: Payload, by: str) -> Run | None:
        match event:
            case {"action": "opened" | "synchronize" | "reopened", "pull_request": described}:
                pull = msgspec.convert(described, Pull)
                run, _ = await self._runs.open(name, pull.trigger, by)
                await supersede(self._runs, run, pull, event.get("before"))
                return run
            case {"action": "rerequested", "check_run": {"head_sha": str(sha), "external_id": one}}:
                return await self._rerun(name, sha, by, str(one))
            case {"action": "rerequested", "check_suite": {"head_sha": str(sha)}}:
                return await self._rerun(name, sha, by)
            case {"action": "published", "release": {"id": int(number), "tag_name": str(tag)}}:
                # It names no commit, so its run is known by the release.
                run_id = uuid5(UUID(int=0), f"{name} {number} {tag}")
                run, _ = await self._runs.open(name, Trigger(event="release", tag=tag), by, run_id)
                return run
        trigger = _trigger(source, event)
        return (await self._runs.open(name, trigger, by))[0] if trigger else None

    async def _rerun(self, name: str, sha: str, by: str, run_id: str | None = None) -> Run | None:
        """A redelivery finds the attempt that it opened, by `by`."""
        row = await self._runs.db.pool.fetchrow(SQL["rerequested"], name, sha, by, run_id)
        if row is None:
            return None
        if row["is_answered"]:
            return await self._runs.get(row["id"])
        try:
            return await self._runs.rerun(row["id"], by, uuid4())
        except Conflict:  # a fork's, or one that is still going
            return None


def _parsed(body: bytes) -> Payload:
    """Unless it is told otherwise, GitHub sends the JSON as the one field of a form."""
    if body.startswith(b"payload="):
        body = unquote_to_bytes(body.removeprefix(b"payload=").replace(b"+", b" "))
    event = parse_json(body)
    if not isinstance(event, dict):
        raise Invalid("webhook_invalid", "the body must be a JSON object")
    return event


def _is_about(source: Source, event: Payload) -> bool:
    match source.on_github, event:
        case github, {"repository": {"full_name": str(name)}} if github:
            return name.lower() == github.repository.lower()
    return False


def _trigger(source: Source, event: Payload) -> Trigger | None:
    match event:
        case {"pusher": _, "ref": ref, "after": str(sha), "deleted": False}:
            branch = source.branch or event["repository"].get("default_branch")
            if ref == f"refs/heads/{branch}":
                return Trigger(sha=sha, branch=branch, title=_subject(event))
        case {
            "action": "checks_requested",
            "merge_group": {"head_sha": str(sha), "head_ref": str(ref), "base_sha": base} as group,
        }:
            branch, title = ref.removeprefix("refs/heads/"), _subject(group)
            return Trigger(event="merge_group", sha=sha, branch=branch, base=base, title=title)
    return None


def _subject(described: Payload) -> str | None:
    match described:
        case {"head_commit": {"message": str(message)}}:
            return printable(message.partition("\n")[0])
    return None
