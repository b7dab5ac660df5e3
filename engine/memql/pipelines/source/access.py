"""Turns a Pipeline's source and its Secret into a way to git, to GitHub, and to webhook keys."""

import functools
from collections.abc import Mapping
from typing import Final

from pydantic import ValidationError

from memql.effects.github import Access, GitHub
from memql.errors import Invalid
from memql.pipelines.credentials import SecretLookup, secret_named
from memql.pipelines.settings import PipelineSettings
from memql.pipelines.source.git import Repository
from memql.resources.base import field_problems
from memql.resources.pipeline import PipelineSpec
from memql.resources.pipeline_source import Source
from memql.settings import read_settings

GIT_KEYS: Final = ("token", "username", "password", "sshKey", "knownHosts")
API_KEYS: Final = ("token", "appId", "privateKey")

_client: Final = functools.lru_cache(maxsize=256)(GitHub)
"""Kept for an App's tokens, and for what is known of the rate limit."""


async def repository_of(source: Source, lookup: SecretLookup, allow_local: bool) -> Repository:
    secret = await clone_secret(source, _secret(source, lookup))
    return Repository(source.url, secret, allow_local)


async def clone_secret(source: Source, secret: Mapping[str, str]) -> dict[str, str]:
    """Only what git needs. An App's key is exchanged for a short-lived token that only reads."""
    kept = {key: secret[key] for key in GIT_KEYS if key in secret}
    if "appId" not in secret or "sshKey" in secret:
        return kept
    github = _github(source, secret)
    if github is None:
        message = "the Secret holds a GitHub App, so set source.github, or use a github.com URL"
        raise Invalid("pipeline_source_invalid", message)
    return {"token": await github.installation_token(only_to_clone=True)}


def github_of(source: Source, lookup: SecretLookup) -> GitHub | None:
    """None unless the source is on GitHub, and has a credential for its API."""
    return _github(source, _secret(source, lookup))


def keyring_name(pipeline: str) -> str:
    """No connector's name has a slash."""
    return f"pipelines/{pipeline}"


def webhook_keys(name: str, spec: PipelineSpec, lookup: SecretLookup) -> dict[str, list[str]]:
    """Its entry in the keyring of `bff`, if it takes webhooks."""
    reference = spec.source and spec.source.secret_ref
    key = (lookup(reference.name) or {}).get("webhookSecret") if reference else None
    return {keyring_name(name): [key]} if key else {}


def _secret(source: Source, lookup: SecretLookup) -> Mapping[str, str]:
    return secret_named(lookup, source.secret_ref.name) if source.secret_ref else {}


def _github(source: Source, secret: Mapping[str, str]) -> GitHub | None:
    credentials = {key: secret[key] for key in API_KEYS if key in secret}
    if not (source.on_github and credentials):
        return None
    settings = read_settings(PipelineSettings)
    reach = {"seconds": settings.request_seconds, "allowLoopback": settings.allow_loopback}
    try:
        return _client(Access.model_validate(source.on_github.model_dump() | credentials | reach))
    except ValidationError as error:
        causes = "; ".join(problem.cause for problem in field_problems(error))
        raise Invalid("pipeline_source_invalid", f"the source or its Secret: {causes}") from None
