"""Providers, policies and rules: which model answers a prompt."""

from collections.abc import Mapping
from typing import Final

from memql.language import graphs
from memql.language.checks.common import choice, require
from memql.language.expressions.site import World
from memql.language.models import LEVELS, VENDOR, Environment, Policy, Provider, Rule
from memql.language.names import Declared
from memql.language.syntax import nodes
from memql.language.syntax.tokens import Token
from memql.language.values import Payload, Value

_BASE_ONLY_VENDORS: Final = ("fleet", "subscriptionapp")
_DOORS: Final = ("fleet", "app", "federation", "policy")
_ENTRIES: Final = (
    "an entry is a provider's name, `fleet:` and strongest, fastest or a model, `app:` and * or an "
    "id, `federation:` and cheapest, strongest or a provider, or `policy:` and a policy's name"
)


def _find(world: World, user: Declared, at: Token, kind: str, name: str) -> Declared | None:
    """These are named in strings, and route for the whole installation, so they need no `use`."""
    return world.names.require(user, at, name, f"{kind}_unknown", kind, anywhere=True)


def check_providers(world: World) -> dict[str, Provider]:
    declarations = world.names.of_kind("provider")
    own = {declared: _settings(declared) for declared in declarations}
    providers: dict[str, Provider] = {}
    for declared in declarations:
        notes, base = declared.notes, declared
        if extends := notes.get("extends"):
            base = _find(world, declared, extends.at, "provider", extends.values[0]) or declared
            if "base" in notes or (base is not declared and "base" not in base.notes):
                message = "@extends names a @base provider, and is not for one"
                declared.refuse(extends.at, "provider_invalid", message)
        else:
            require(declared, "vendor", '"OpenAI"')
        _check_vendor(declared)
        if not (declared.disabled or base.disabled or "base" in notes):
            vendor, model, modality = (
                notes.value(name, base.notes.value(name, ""))
                for name in ("vendor", "model", "modality")
            )
            params, auth = (own[base][block] | own[declared][block] for block in ("params", "auth"))
            providers[declared.qualified] = Provider(
                declared.qualified, vendor, model, modality, "default" in notes, params, auth
            )
    return providers


def _check_vendor(declared: Declared) -> None:
    vendor, at = declared.notes.value("vendor", "OpenAI"), declared.at("vendor")
    if vendor.lower() in _BASE_ONLY_VENDORS:
        if "base" not in declared.notes:
            declared.refuse(at, "provider_invalid", f"the vendor {vendor} is for a @base provider")
    elif not VENDOR.fullmatch(vendor):
        declared.warn(at, "vendor_unknown", f"no vendor is named `{vendor}`, so it is unavailable")


def _settings(declared: Declared) -> dict[str, Payload]:
    blocks: dict[str, Payload] = {"params": {}, "auth": {}}
    for section in declared.node.all(nodes.Section):
        block = section.at.text
        if block not in blocks:
            declared.refuse(
                section.at, "syntax_error", "a provider's blocks are `params` and `auth`"
            )
            continue
        for entry in section.entries:
            blocks[block][entry.name] = _setting(declared, block, entry.value)
    return blocks


def _setting(declared: Declared, block: str, expr: nodes.Expr) -> Value:
    match block, expr:
        case "auth", nodes.Function(name="env", arguments=[nodes.Literal(value=str(name))]):
            return Environment(name)
        case _, nodes.Literal(value=value) if isinstance(value, str) or block == "params":
            return value
    wanted = 'a string or `env("NAME")`' if block == "auth" else "a string, a number or a bool"
    declared.refuse(expr.at, "syntax_error", f"a value in `{block}` is {wanted}")
    return None


def check_policies(world: World) -> dict[str, Policy]:
    chains = {declared: _chain(world, declared) for declared in world.names.of_kind("policy")}
    graph = {
        d: [entry for entry in chain if isinstance(entry, Declared)] for d, chain in chains.items()
    }
    policies: dict[str, Policy] = {}
    for component in graphs.components(graph):
        declared = component[0]
        if graphs.is_cycle(graph, component):
            declared.refuse(
                declared.node.at, "policy_cycle", "its `policy:` entries lead back to it"
            )
        entries: list[str] = []
        for entry in chains[declared]:
            if isinstance(entry, str):
                entries.append(entry)
            elif entry.qualified in policies:
                entries += policies[entry.qualified].entries
        policies[declared.qualified] = Policy(declared.qualified, tuple(dict.fromkeys(entries)))
    return policies


def _chain(world: World, declared: Declared) -> list[str | Declared]:
    require(declared, "primary", '"<provider>"')
    chain: list[str | Declared] = []
    for note in (*declared.notes.all("primary"), *declared.notes.all("fallback")):
        [entry] = note.values
        if not _is_entry(declared, note.at, entry):
            continue
        if entry.startswith("policy:"):
            chain += filter(
                None, [_find(world, declared, note.at, "policy", entry[len("policy:") :])]
            )
        elif ":" in entry:
            chain.append(entry)
        elif provider := world.names.find_anywhere(declared.unit, entry, "provider"):
            chain.append(provider.qualified)
        else:
            declared.warn(
                note.at, "provider_unknown", f"no provider is named `{entry}`: it is skipped"
            )
    return chain


def _is_entry(declared: Declared, at: Token, entry: str) -> bool:
    door, colon, picked = entry.partition(":")
    known = door in _DOORS and picked and (picked != "*" or door == "app")
    if len(entry.split()) == 1 and (known or not colon):
        return True
    declared.refuse(at, "policy_entry", f"`{entry}` will not do: {_ENTRIES}")
    return False


def check_rules(world: World) -> tuple[Rule, ...]:
    """Those that can match, in the order in which they are tried."""
    taken: dict[tuple[bool, Value], Declared] = {}
    rules = []
    for declared in world.names.of_kind("rule"):
        rule = _rule(world, declared)
        if declared.disabled:
            continue
        rival = taken.setdefault((rule.locked, rule.precedence), declared)
        if rival is not declared:
            message = f"rule {rival.name} has the same @precedence, so neither comes first"
            declared.refuse(declared.at("precedence"), "rule_precedence", message)
        rules.append(rule)
    return tuple(sorted(rules, key=lambda rule: (not rule.locked, -rule.precedence)))


def _rule(world: World, declared: Declared) -> Rule:
    notes = declared.notes
    require(declared, "policy", '"<policy>"')
    note, when = notes.get("policy"), notes.get("when")
    policy = note and _find(world, declared, note.at, "policy", note.values[0])
    if "locked" in notes and declared.unit.origin != "core":
        declared.refuse(declared.at("locked"), "rule_locked", "@locked is for built-in domains")
    precedence = notes.value("precedence", 0)
    if not isinstance(precedence, int):
        declared.refuse(
            declared.at("precedence"), "annotation_value", "@precedence is a whole number"
        )
    choice(declared, "when", LEVELS, key="level")
    conditions: Mapping[str, str] = when.keys if when else {}
    return Rule(
        name=declared.name,
        when=conditions,
        policy=policy.qualified if policy else "",
        level=choice(declared, "level", LEVELS),
        precedence=int(precedence),
        parks=choice(declared, "onUnavailable", ("degrade", "park")) == "park",
        exclude=tuple(
            e for e in notes.values("exclude") if _is_entry(declared, declared.at("exclude"), e)
        ),
        locked="locked" in notes,
    )
