"""What every effect on GitHub shares: its bounds, and its leave to write."""

from memql.effects.contract import Effect, Permit
from memql.effects.github.client import GitHub
from memql.errors import Unavailable
from memql.language.values import Payload


class GitHubEffect(Effect):
    def __init__(
        self, verb: str, github: GitHub, what: str, arguments: Payload, extra: float = 0
    ) -> None:
        """An attempt has the time of one request to look, one to write, and `extra` seconds."""
        access = github.access
        super().__init__(
            capability=f"integration.github.{verb}",
            side_effect="write",
            arguments={"api": str(access.api), "repository": access.repository, **arguments},
            target=f"{what} of {access.repository}",
            seconds=2 * access.seconds + extra,
        )
        self.github = github

    def _require_permit(self, permit: Permit) -> None:
        """Comes before each write, which must end before a successor takes absence for proof.

        GitHub itself ends a request that takes it more than ten seconds.
        """
        permit.evidence.require(permit.attempt.effect_id)
        if permit.seconds_left < self.github.access.seconds:
            raise Unavailable("effect_failed", f"{self.target}: too little time was left to write")
