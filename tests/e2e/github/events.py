"""Webhook bodies, each completed from GitHub's published description and held to it."""

import hmac
import json

from tests.e2e.github.description import WEBHOOKS, described
from tests.e2e.github.repository import FULL_NAME, REPOSITORY_ID

KEY = "the-webhook-secret"


def event(name, repository=FULL_NAME, **fields):
    """`name` is as in the description: `push`, `pull-request-opened`."""
    about = {"id": REPOSITORY_ID, "full_name": repository, "default_branch": "main"}
    body = described(WEBHOOKS).webhook(name, {"repository": about, **fields})
    return json.dumps(body, ensure_ascii=False).encode()


def push(sha, ref="refs/heads/main", message="Add a kettle", **fields):
    return event("push", ref=ref, after=sha, head_commit={"message": message}, **fields)


def pull(action, described_pull, **fields):
    return event(f"pull-request-{action}", pull_request=described_pull, **fields)


def signed(body, key=KEY):
    return {"X-Hub-Signature-256": f"sha256={hmac.new(key.encode(), body, 'sha256').hexdigest()}"}
