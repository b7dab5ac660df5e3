"""The Bundle: one domain's source."""

from collections.abc import Container, Mapping
from typing import Literal

from pydantic import Field

from memql.core import core_domains
from memql.language.program import Program
from memql.resources.base import Model, ObjectName, Status
from memql.resources.conditions import ResourceStatus
from memql.resources.refusals import Refused, refusal
from memql.resources.views import with_views


def default_domain(name: str) -> str:
    return name.replace("-", "_")


class BundleSpec(Model):
    """One domain of .memql source, from inline files, ConfigMaps, or both."""

    files: dict[str, str] = {}
    """From a file's path inside the domain to its text."""
    config_maps: list[ObjectName] = []
    """ConfigMaps in this namespace. Each of their keys is a file."""
    domain: str | None = Field(default=None, min_length=1, max_length=253)
    """By default the Bundle's name, with `-` as `_`."""
    views: list[str] = []
    """Concepts whose live rows analysts can read in SQL, each as `<domain>.<concept>`."""
    expose_restricted: list[str] = []
    """Those of `views` that may show every row to every analyst, despite their `@rowAuthz`."""

    def domain_of(self, name: str) -> str:
        """Raises `Refused` for one that the checker would pass over in silence."""
        domain = self.domain or default_domain(name)
        if domain in core_domains() or domain.startswith("_"):
            message = f"the domain {domain} is reserved; set another spec.domain"
            raise Refused([refusal("domain_reserved", message)])
        return domain

    def source(self, config_maps: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
        """Every file of the domain. Raises `Refused` if they cannot be put together."""
        files, refusals = dict(self.files), []
        for name in dict.fromkeys(self.config_maps):
            if name not in config_maps:
                message = f"the ConfigMap {name} does not exist; create it, or fix spec.configMaps"
                refusals.append(refusal("config_map_missing", message))
            for file, text in config_maps.get(name, {}).items():
                if files.setdefault(file, text) != text:
                    message = f"the ConfigMap {name} gives this file a second time; rename one"
                    refusals.append(refusal("file_duplicate", message, file=file))
        if not refusals and not any(file.endswith(".memql") for file in files):
            message = "there is no .memql file; add one to spec.files or to a listed ConfigMap"
            refusals.append(refusal("bundle_empty", message))
        if refusals:
            raise Refused(refusals)
        return with_views(files, self.views, self.expose_restricted)


class ConceptStatus(Status):
    id: str
    data_state: Literal["mirror", "origin", "native"]
    data_origin: str
    data_mirrored_to: list[str]


def concept_statuses(program: Program, domains: Container[str | None]) -> list[ConceptStatus]:
    theirs = (c for c in program.concepts.values() if c.domain in domains and c.origin != "core")
    return [
        ConceptStatus(
            id=concept.id,
            data_state=concept.data_state,
            data_origin=concept.data_origin,
            data_mirrored_to=list(concept.mirrored_to),
        )
        for concept in sorted(theirs, key=lambda concept: concept.id)
    ]


class RefusalStatus(Status):
    code: str
    message: str
    file: str
    """Empty when no single file is at fault."""
    line: int
    """From 1, or 0 when no single line is at fault."""
    column: int


class ScheduleStatus(Status):
    name: str
    schedule: str
    node: str | None = None
    """The role that runs it, if it is placed."""
    lease: str | None = None


class BundleStatus(ResourceStatus):
    domain: str | None = None
    """The domain that this Bundle holds."""
    digest: str | None = None
    """Of the source last accepted, which is what `concepts` and `schedules` describe."""
    concepts: list[ConceptStatus] = []
    schedules: list[ScheduleStatus] = []
    reader_role: str | None = None
    """The PostgreSQL role that can read its views."""
    refusals: list[RefusalStatus] = []
    """Why this generation was not accepted."""
