"""What a reply of GitHub's means, when it is not a success. Its body is never repeated."""

import re
import time
from collections.abc import Mapping
from typing import Final

from memql.effects.contract import OutcomeUnknown
from memql.effects.remote import NOT_ACTED_ON
from memql.errors import Conflict, Forbidden, NotFound, Unavailable

SECONDARY_WAIT: Final = 60
LONGEST_WAIT: Final = 3600
_ERROR_CODE: Final = re.compile(
    rb'"code":\s*"(missing|missing_field|invalid|already_exists|unprocessable)"'
)


class RateLimited(Unavailable):
    def __init__(self, seconds: float) -> None:
        message = f"GitHub's rate limit is used up; try again in {seconds:.0f} s"
        super().__init__("github_rate_limited", message)
        self.seconds = seconds


def failure(request: str, status: int, headers: Mapping[str, str], body: bytes) -> Exception:
    said = f"GitHub answered {status} to {request}"
    if (wait := _wait(status, headers, body)) is not None:
        return RateLimited(min(max(wait, 1), LONGEST_WAIT))
    if status not in NOT_ACTED_ON:
        return OutcomeUnknown(said)
    if status < 400:
        return Conflict("github_moved", f"{said}; if the repository was renamed, use its new name")
    if status == 401:
        message = f"{said}: the credential is wrong, expired or revoked; replace it"
        return Forbidden("github_credential_refused", message)
    if status == 403:
        return Forbidden("github_forbidden", f"{said}: give the credential that permission")
    if status == 404:
        return NotFound("github_not_found", f"{said}: it is not there, or hidden from us")
    if status >= 500:
        return Unavailable("github_unavailable", said)
    code = _ERROR_CODE.search(body)
    return Conflict("github_refused", f"{said} ({code[1].decode()})" if code else said)


def _wait(status: int, headers: Mapping[str, str], body: bytes) -> float | None:
    """A limit comes as a 403 or a 429, and a secondary one may come with no header at all."""
    if status not in (403, 429):
        return None
    after, reset = headers.get("Retry-After", ""), headers.get("X-RateLimit-Reset", "")
    if after.isdecimal():
        return float(after)
    if headers.get("X-RateLimit-Remaining") == "0" and reset.isdecimal():
        return float(reset) - time.time()
    return SECONDARY_WAIT if status == 429 or b"rate limit" in body.lower() else None
