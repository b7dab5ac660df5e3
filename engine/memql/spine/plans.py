"""What planning ends in, and what a model is asked about a goal on the way."""

from typing import Annotated, Final, Literal

import msgspec
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from memql.language.values import Payload

MAX_SECTIONS: Final = 12


class Classification(BaseModel):
    """What kind of goal it is."""

    # It has no free text, in which a small model can go round in circles.
    model_config = ConfigDict(alias_generator=to_camel)

    intent: Literal["reply", "task", "automation"]
    complexity: Literal["trivial", "moderate", "complex"]
    workload: Literal["quick", "lookup", "research", "project"]
    uses_data: bool
    requires_file: bool
    sectionable: bool


class Outline(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)

    file_name: str = Field(max_length=80)
    sections: list[Annotated[str, Field(min_length=1, max_length=120)]] = Field(
        max_length=MAX_SECTIONS
    )


class Part(msgspec.Struct, rename="camel", omit_defaults=True):
    """One step in making an answer, as `spineDraftAppend` gives it."""

    kind: Literal["research", "answer", "section", "file"]
    prompt: str = ""
    instruction: str = ""
    section: str = ""
    name: str = ""
    tools: list[str] | None = None
    grounded: bool = False
    max_turns: int = 12


class Plan(msgspec.Struct, omit_defaults=True):
    """Either parts, or an automation: its source, or the name of an installed template."""

    route: Literal["catalog", "authored", "answer"]
    entry: str | None = None
    """The id of the catalog's entry."""
    template: str | None = None
    source: str | None = None
    args: Payload = {}
    parts: list[Part] = []
