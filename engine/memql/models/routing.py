"""Which providers a request goes to, and in what order."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Final

from memql.errors import Conflict
from memql.language.actors import Actor
from memql.language.models import Provider, Rule
from memql.language.program import Program
from memql.language.values import is_number
from memql.models.endpoints import NOT_CONFIGURED
from memql.models.messages import Request
from memql.workflows.runs import own_name

AGENT_ROLE: Final = "assistant"
"""What a model is when it works on a goal."""
_BELOW: Final = {"reasoning": "strong", "strong": "fast"}


def route(program: Program, request: Request, actor: Actor) -> list[Provider]:
    """Raises `Conflict` if there is none."""
    modality = "embedding" if request.prompt.level == "embeddings" else "chat"
    able = {name: p for name, p in program.providers.items() if _modality(p) == modality}
    names = dict.fromkeys(_entries(program, able, request, actor, modality))
    if names:
        return [able[name] for name in names]
    if not able:
        cause = f"no {modality} provider is declared; add one (see docs/workflows/models.md)"
    elif any(_matches(rule, request, actor, modality, None) for rule in program.rules):
        cause = "the policy of the rule that matches it leaves no provider"
    elif request.prompt.default_provider:
        cause = f"its @defaultProvider is not an enabled {modality} provider"
    else:
        cause = f"mark one of {', '.join(able)} as @default, or add a rule"
    raise Conflict(NOT_CONFIGURED, f"the prompt {request.prompt.name} needs a model: {cause}")


def _entries(
    program: Program, able: dict[str, Provider], request: Request, actor: Actor, modality: str
) -> Iterator[str]:
    """A rule that matches at the level below is obeyed too, and what one excludes stays out."""
    level: str | None = request.prompt.level
    excluded: set[str] = set()
    tried = set()
    while level and level not in tried:
        tried.add(level)
        rules = (rule for rule in program.rules if _matches(rule, request, actor, modality, level))
        if (rule := next(rules, None)) is None:
            yield from (name for name in _unrouted(able, request) if name not in excluded)
            return
        excluded.update(_named(able, rule.exclude))
        chain = _named(able, program.policies[rule.policy].entries)
        yield from (name for name in chain if name not in excluded)
        level = None if rule.parks else _BELOW.get(rule.level or level)


def _matches(rule: Rule, request: Request, actor: Actor, modality: str, level: str | None) -> bool:
    facts = {
        "level": [level or request.prompt.level],
        "modality": [modality],
        "prompt": [request.prompt.name, own_name(request.prompt.name)],
        "role": [AGENT_ROLE] * request.for_goal,
        "tag": ["goal"] * request.for_goal,
        "actorRole": [actor.role],
    }
    return all(
        any(concept.startswith(wanted) for concept in request.touches)
        if key == "touches"
        else wanted in facts[key]
        for key, wanted in rule.when.items()
    )


def _unrouted(able: dict[str, Provider], request: Request) -> Iterable[str]:
    if own := request.prompt.default_provider:
        return [own] if own in able else []
    return able if len(able) == 1 else [name for name in able if able[name].default]


def _named(able: dict[str, Provider], entries: Iterable[str]) -> Iterator[str]:
    """`fleet:` and `app:` name models on people's own machines, which no engine reaches."""
    for entry in entries:
        wanted = entry.removeprefix("federation:")
        if wanted != entry and wanted in ("cheapest", "strongest"):
            priced = {name: price for name in able if (price := _price(able[name])) is not None}
            yield from sorted(priced, key=priced.__getitem__, reverse=wanted == "strongest")
        else:
            yield from (name for name in able if wanted in (name, own_name(name)))


def _price(provider: Provider) -> Decimal | None:
    prices = [provider.params.get(f"{way}CostPerMillion") for way in ("input", "output")]
    return sum(map(Decimal, map(str, prices)), Decimal()) if all(map(is_number, prices)) else None


def _modality(provider: Provider) -> str:
    implied = (word for word in ("embedding", "tts") if provider.vendor.lower().endswith(word))
    declared = provider.modality or next(implied, "chat")
    return "chat" if declared == "text" else declared
