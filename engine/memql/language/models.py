"""The checked constructs about language models: tools, prompts, and how prompts are routed."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Final

from memql.language.constructs import Construct
from memql.language.scope import Evaluator, Scope
from memql.language.values import Payload

LEVELS: Final = ("fast", "strong", "reasoning", "embeddings")
VENDOR: Final = re.compile("OpenAI(Chat|TTS|Embedding)?|Anthropic(Chat)?", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class CallHandler:
    kind: str
    target: str
    arguments: Callable[[Scope], Payload]
    page_size: Evaluator | None = None


@dataclass(frozen=True, slots=True)
class WebhookHandler:
    url: Evaluator
    method: str


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Tool(Construct):
    handler: CallHandler | WebhookHandler | None
    """None where the work is delegated to whoever offers the tool."""
    agent_roles: tuple[str, ...] = ()
    execution_time: str | None = None
    destructive: bool = False
    requires_confirmation: bool = False


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Prompt(Construct):
    level: str
    template: str
    """In the syntax of Go's text/template."""
    default_provider: str | None = None


@dataclass(frozen=True, slots=True)
class Environment:
    """`env("NAME")`: a credential that the source names and does not hold."""

    name: str


@dataclass(frozen=True, slots=True)
class Provider:
    """With what it inherits from its base filled in."""

    name: str
    vendor: str
    model: str
    modality: str
    default: bool
    params: Payload
    auth: Mapping[str, str | Environment]


@dataclass(frozen=True, slots=True)
class Policy:
    name: str
    entries: tuple[str, ...]
    """In fallback order, with `policy:` entries expanded and providers' names qualified."""


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    when: Mapping[str, str]
    policy: str
    level: str | None
    precedence: int
    parks: bool
    exclude: tuple[str, ...]
    locked: bool
