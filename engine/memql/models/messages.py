"""What is asked of a model, and what comes back."""

import hashlib
import re
from dataclasses import dataclass, field, replace
from typing import Final, Self, TypeVar

import msgspec
import pydantic

from memql.errors import Invalid
from memql.language.models import Prompt
from memql.language.values import Payload, Value, text

M = TypeVar("M", bound=pydantic.BaseModel)

OUTPUT_INVALID: Final = "model_output_invalid"
_FENCED: Final = re.compile(r"^```\w*[ \t\r]*\n(.*?)```[ \t\r]*$", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class Request:
    prompt: Prompt
    """What it was made from, which routes it."""
    messages: list[Payload]
    tools: list[Payload] = field(default_factory=list)
    needs_tool: bool = False
    schema: Payload | None = None
    touches: frozenset[str] = frozenset()
    """The concepts whose rows it may hold."""
    for_goal: bool = False

    @property
    def content(self) -> bytes:
        """All that a model will read. Which model does is left out, as routing may change."""
        return text([self.messages, self.tools, self.schema]).encode()

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    def after(self, reply: "Reply", complaint: str) -> Self:
        """Roles alternate, as some servers insist. No turn is made up: a small model repeats it."""
        *earlier, last = self.messages
        told = {"role": "user", "content": complaint}
        if reply.content.strip():
            ending = [last, {"role": "assistant", "content": reply.content}, told]
        elif last["role"] == "user":
            ending = [last | {"content": f"{last['content']}\n\n{complaint}"}]
        else:
            ending = [last, told]
        return replace(self, messages=[*earlier, *ending])


class ToolCall(msgspec.Struct):
    id: str
    name: str
    arguments: str
    """As the model wrote them, so they need not be JSON."""


class Reply(msgspec.Struct, omit_defaults=True):
    """As it was paid for. Whether it is of any use is judged on reading it."""

    content: str = ""
    tool_calls: list[ToolCall] = []
    embedding: list[Value] | None = None
    fault: str | None = None

    def check(self) -> None:
        if self.fault:
            raise malformed(self.fault)

    def as_text(self) -> str:
        self.check()
        if not self.content.strip():
            raise malformed("it is empty")
        return self.content.strip()

    def as_code(self) -> str:
        """Without the Markdown fence that many models put round it."""
        fenced = _FENCED.search(whole := self.as_text())
        return fenced[1] if fenced else whole

    def as_json(self) -> str:
        """The text, once it is known to be JSON."""
        self.as_model(pydantic.RootModel[pydantic.JsonValue])
        return self.as_code()

    def as_model(self, schema: type[M]) -> M:
        try:
            return schema.model_validate_json(self.as_code())
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            raise malformed(": ".join(filter(None, (place, first["msg"])))) from None


def malformed(cause: str) -> Invalid:
    return Invalid(OUTPUT_INVALID, f"the model's reply cannot be used: {cause}")
