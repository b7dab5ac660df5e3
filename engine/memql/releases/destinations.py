"""Where releases may go. Only the operator declares these, with their credentials."""

from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from memql.effects.github import Access, GitHub
from memql.effects.oci.repository import Repository
from memql.effects.oci.settings import Registry
from memql.errors import Invalid
from memql.language.diagnostics import suggest
from memql.language.values import Payload
from memql.resources.base import NAME_PATTERN, Model


class Place(Registry):
    repository: str

    @model_validator(mode="after")
    def _names_a_repository(self) -> Self:
        try:
            Repository(self, self.repository)
        except Invalid as invalid:
            raise ValueError(invalid.message) from None
        return self


class Destination(Model):
    registry: Place | None = None
    github: Access | None = None
    approver_role: Literal["owner", "developer", "admin", "writer"] = "owner"
    """One of a release's approvers must have at least this role, whatever its recipe asks."""

    @model_validator(mode="after")
    def _is_one_place(self) -> Self:
        if (self.registry is None) == (self.github is None):
            raise ValueError("give either registry or github")
        return self

    @cached_property
    def client(self) -> GitHub:
        assert self.github
        return GitHub(self.github)

    @property
    def address(self) -> Payload:
        """What an approval covers. A credential can be replaced without a new one."""
        place = self.registry or self.github
        assert place
        return {
            "kind": "registry" if self.registry else "github",
            "url": str(place.origin if isinstance(place, Place) else place.api),
            "repository": place.repository,
            "approverRole": self.approver_role,
        }


class ReleaseSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MEMQL_RELEASE_", env_ignore_empty=True)

    destinations: dict[Annotated[str, Field(pattern=NAME_PATTERN, max_length=63)], Destination] = {}

    def destination(self, name: str, kind: str) -> Destination:
        known = [each for each, one in self.destinations.items() if one.address["kind"] == kind]
        if name not in known:
            message = f"MEMQL_RELEASE_DESTINATIONS has no {kind} destination {name[:100]!r}"
            raise Invalid("destination_unknown", message + suggest(name, known))
        return self.destinations[name]
