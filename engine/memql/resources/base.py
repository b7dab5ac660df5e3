"""What the models of every custom resource share."""

import difflib
from dataclasses import dataclass
from typing import Annotated, Any, Final

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticCustomError

GROUP: Final = "memql.io"
VERSION: Final = "v1alpha1"
API_VERSION: Final = f"{GROUP}/{VERSION}"
LONGEST_NAME: Final = 63
"""A resource's name must fit in a label."""
NAME_PATTERN: Final = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"

ObjectName = Annotated[str, Field(pattern=NAME_PATTERN, max_length=253)]
SecretKey = Annotated[str, Field(pattern=r"^[-._a-zA-Z0-9]+$", max_length=253)]


class Model(BaseModel):
    """Written in camelCase, with no unknown fields. A field's docstring describes it in the CRD."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        extra="forbid",
        frozen=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _suggest_a_known_field(cls, data: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data if isinstance(data, dict) else ():
            if key not in known:
                close = difflib.get_close_matches(str(key), known, n=1)
                fix = f"did you mean {close[0]}?" if close else f"use one of {', '.join(known)}"
                raise PydanticCustomError(
                    "field_unknown", "unknown field; {fix}", {"fix": fix, "key": key}
                )
        return data


class Status(BaseModel):
    """Like `Model`, for what the operator writes: built by field name, and read leniently."""

    model_config = ConfigDict(**Model.model_config | {"extra": "ignore", "validate_by_name": True})


@dataclass(frozen=True, slots=True)
class FieldProblem:
    path: tuple[str | int, ...]
    cause: str

    def __str__(self) -> str:
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path)
        return f"{''.join(steps).removeprefix('.')}: {self.cause}"


def field_problems(error: ValidationError, *within: str) -> list[FieldProblem]:
    """Says what is wrong without repeating the value, which may be a secret."""
    problems = []
    for item in error.errors():
        path, cause = (*within, *item["loc"]), item["msg"].removeprefix("Value error, ")
        match item["type"]:
            case "field_unknown":
                path = (*path, item["ctx"]["key"])
            case "missing":
                cause = "this field is required; add it"
            case "string_pattern_mismatch" if item["ctx"]["pattern"] == NAME_PATTERN:
                cause = "use lower-case letters and digits, with - or . between them"
            case "string_type" if isinstance(item["input"], int | float):
                cause = "expected text, not a number or a boolean; put it in quotes"
            case "list_type" if isinstance(item["input"], str):
                cause = "expected a list; put it in [brackets]"
            case "model_type":
                cause = "expected a block of fields"
        problems.append(FieldProblem(path, cause))
    return problems
