"""Posts a notification to a chat webhook, at most once.

A chat cannot be asked what it has received. So one that may have arrived is never sent again: its
step fails, and says so.
"""

import re
from dataclasses import dataclass
from functools import partial
from typing import Final

from yarl import URL

from memql.effects.contract import Effect, OutcomeUnknown, Permit, Uncertain
from memql.effects.ledger import Ledger
from memql.effects.remote import NOT_ACTED_ON, Remote, secure_url
from memql.errors import Conflict, Unavailable
from memql.language.values import Payload, Value, encode_json
from memql.pipelines.credentials import SecretLookup, secret_value
from memql.pipelines.github.checks import ACTOR
from memql.pipelines.records import Run
from memql.pipelines.settings import PipelineSettings
from memql.pipelines.steps import Outcome, Step
from memql.retries import retrying
from memql.settings import read_settings

RETRY_SECONDS: Final = (1, 4, 15)
"""The waits after a request that was certainly not taken."""


@dataclass(kw_only=True)
class _Post(Effect):
    url: URL
    body: Payload

    async def act(self, permit: Permit) -> Value:
        remote = Remote("pipeline_channel", self.target, self.seconds)
        headers = {"Content-Type": "application/json", "Idempotency-Key": permit.attempt.effect_id}
        async with remote.exchange("POST", self.url, headers, encode_json(self.body)) as response:
            status = response.status
        if 200 <= status < 300:
            return None
        if status not in NOT_ACTED_ON:
            raise OutcomeUnknown(f"it answered {status}")
        if status in (429, 503):
            raise Unavailable("pipeline_notify_failed", f"{self.target} answered {status}")
        message = f"{self.target} answered {status}; check the URL in its Secret, and its format"
        raise Conflict("pipeline_notify_failed", message)


class Notifier:
    def __init__(self, ledger: Ledger, secrets: SecretLookup) -> None:
        self._ledger = ledger
        self._secrets = secrets
        self._settings = read_settings(PipelineSettings)

    async def notify(self, run: Run, step: Step, copy: Payload) -> Outcome:
        operation, post = f"pipeline run {run.id} {step.key}", self._post(run, step, copy)
        try:
            await retrying(partial(self._ledger.carry_out, operation, post, ACTOR), RETRY_SECONDS)
        except Uncertain as error:
            raise Conflict("pipeline_notify_uncertain", error.message) from None
        return Outcome(status="succeeded")

    def _post(self, run: Run, step: Step, copy: Payload) -> _Post:
        channel, name = run.spec.channels[step.channel], f"the channel {step.channel}"
        written = secret_value(self._secrets, channel.secret_ref.name, channel.secret_ref.key)
        url = secure_url(written, f"the URL of {name}", self._settings.allow_loopback)
        match channel.format:
            case "slack":
                body = _for_slack(copy)
            case "discord":  # which otherwise answers before it knows that the message is kept
                url, body = url.update_query(wait="true"), _for_discord(copy)
            case "json":
                body = {**copy, "runId": str(run.id), "pipeline": run.pipeline}
        return _Post(
            capability="integration.pipelines.notify",
            side_effect="write",
            arguments={"channel": step.channel},
            target=f"{name} of {run.pipeline}",
            seconds=self._settings.request_seconds,
            url=url,
            body=body,
        )


def _for_slack(copy: Payload) -> Payload:
    """Every mention and link of Slack's is between angle brackets."""

    def plain(text: str) -> str:
        return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")

    links = (f"<{plain(link['url'])}|{plain(link['label'])}>" for link in copy["links"])
    lines = "\n".join([*map(plain, copy["lines"]), *links])
    details = {"color": f"#{copy['color']:06x}", "text": lines}
    return {"username": copy["username"], "text": plain(copy["title"]), "attachments": [details]}


def _for_discord(copy: Payload) -> Payload:
    """Cut to Discord's limits, past which it refuses the whole message."""

    def plain(text: str) -> str:
        return re.sub(r"[\\*_~`|<>\[\]#]", r"\\\g<0>", text)

    links = (f"[{plain(link['label'])}](<{link['url']}>)" for link in copy["links"])
    details = {
        "color": copy["color"],
        "title": plain(copy["title"])[:256],
        "description": "\n".join([*map(plain, copy["lines"]), *links])[:4096],
    }
    return {
        "username": copy["username"][:80],
        "embeds": [details],
        "allowed_mentions": {"parse": []},
    }
