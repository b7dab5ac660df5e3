"""Creates a check run once. GitHub would take any number, so ours is found by its external id."""

import msgspec

from memql.effects.contract import Attempt, Finding, Permit, Receipt
from memql.effects.github.client import GitHub, Identified
from memql.effects.github.writes import GitHubEffect


class _Check(Identified):
    external_id: str | None


class _Listing(msgspec.Struct):
    check_runs: list[_Check]


class CreateCheck(GitHubEffect):
    """The receipt is the check run's id."""

    def __init__(self, github: GitHub, name: str, sha: str, external_id: str) -> None:
        self._fields = {"name": name, "head_sha": sha, "external_id": external_id}
        super().__init__("createCheck", github, f"the check {name} on {sha[:12]}", self._fields)

    async def act(self, permit: Permit) -> int:
        self._require_permit(permit)
        fields = {**self._fields, "status": "in_progress"}
        return (await self.github.write(Identified, "POST", "check-runs", fields)).id

    async def read_back(self, attempt: Attempt) -> Receipt | Finding:
        path, name = f"commits/{self._fields['head_sha']}/check-runs", self._fields["name"]
        async for page in self.github.pages(_Listing, path, check_name=name, filter="all"):
            for check in page.check_runs:
                if check.external_id == self._fields["external_id"]:
                    return Receipt(check.id)
        return Finding.ABSENT
