"""Which annotation is legal where and in what form, and the reading of them against that table."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final, TypeAlias

from memql.language.diagnostics import suggest
from memql.language.syntax import nodes, trees
from memql.language.syntax.tokens import Mistake, Token
from memql.language.values import Value, is_number

Refuse: TypeAlias = Callable[[Token, str, str], None]

# An entry is written as the annotation is. `S` is a string, `S+` one or more, `N` a number, `B` a
# bool, `L` a lambda, `X` any expression and `E` empty parentheses. `|` separates forms, of which an
# empty one is the bare name, and `*` marks an annotation that may be repeated.
_GATES: Final = "requiresRank(S) requiresCapability(S+)"
_CALLABLE: Final = f"actor public serverOnly mcp {_GATES}"
_BOUNDS: Final = "minimum(N) maximum(N) maxLength(N) pattern(S)"
_TABLE: Final = {
    "concept": """version(S) type(S) origin(S) mirroredTo(S+) serverWritten
        rowAuthz(public,requiresIdentity,clusterOwner,rankFloor=S,owner=S,via=S,account=S,
            rankVisible,rankStrict,unowned=S)
        belongsTo(account,cluster,via=S) retention(ttl=S,keepLatest=B,archive=S)
        displayCard(primary=S,secondary=S,tertiary=S,status=S) composable(|as=S,fields=S,list=S)""",
    "concept body": "relationship(type=S,field=S,target=S,direction=S,as=S,fieldSource=S)*",
    "shape": "row actor",
    "spec": "disabled",
    "trait": "disabled",
    "action": "disabled",
    "query": f"disabled {_CALLABLE} cache(N|ttl=S) unbounded(S)",
    "mutation": f"""disabled {_CALLABLE} scrubPii shopperFormExtension(pack=S,form=S) createOnly(S+)
        noUnset(S+) mergeFields(S+) appendFields(S+) addToSet(S+) removeFromSet(S+)""",
    "logic": f"disabled actor {_GATES} eventField(S+)",
    "automation": """disabled actor mcp template journalRequired journalOnWrite filter(L)
        trigger(event=S,concept=S,on=S,schedule=S,node=S,lease=S,before=S,filter=X)
        loop(maxDepth=N,until=X) mode(single,queued,restart,parallel,max=N)""",
    "capability": "disabled sideEffect(S)",
    "builtin": """disabled executor(S) alias(S)* sdk requiresCapability(S+)
        args(profile=S,stringKey=S,additionalProperties=X,when=S,excludes=S)""",
    "seed": "disabled scope(S) templateFile(S) version(S)",
    "tool": """disabled handler(type=S,name=S,query=S,url=S,method=S) executionTime(S) destructive
        requiresConfirmation mcp requiresRank(S) requiresAgentRole(S+) allowedRoles(S+)""",
    "prompt": "disabled level(S) templateFile(S) defaultProvider(S)",
    "provider": "disabled base default vendor(S) extends(S) model(S) modality(S)",
    "policy": "primary(S) fallback(S)*",
    "rule": """disabled when(E|level=S,modality=S,prompt=S,role=S,actorRole=S,tag=S,touches=S)
        policy(S) level(S) precedence(N) onUnavailable(S) exclude(S+)* locked""",
    "concept field": f"""required {_BOUNDS} minLength(N) open variant(discriminator=S) internal
        serverSet pii secret""",
    "args field": f"required enum(S+) {_BOUNDS}",
    "tool field": "required enum(S+) default(S) autoInjected",
    "prompt field": "required enum(S+) default(S|N)",
    "builtin field": "required enum(S+)",
}
_UNDESCRIBED: Final = ("args field", "concept body")
_RETIRED: Final = re.compile(
    "enabled|namespace|unique|immutable|deprecated|nocache|latestMode|async|audit|idempotent|retry"
    "|timeout|rateLimit|scopes|role|permission|visibility|internal|use[A-Z].*"
)
_RETIRED_ON: Final = {
    "concept": ("cache", "scope"),
    "concept field": ("default",),
    "args field": ("default", "description"),
    "shape": ("caller", "concepts"),
    "spec": ("actor", "row", "shape"),
    "trait": ("actor", "row", "shape"),
    "action": ("kind", "reliability", "sideEffect"),
    "tool": ("clientExecution",),
    "automation": ("schedule",),
}
_INSTEAD: Final = {
    "default": "write `args.x ?? value` where it is read",
    "description": "write a `///` comment above the field",
    "schedule": 'write `@trigger(schedule="...")`',
    "namespace": "a directory is a namespace, unless its namespace.pin names another",
    "internal": "it belongs on a concept's field; to hide a query or mutation, write `@serverOnly`",
    "retry": "write `retry(n)` after a call",
    "role": 'write `@requiresRank("role")`',
}
_UNSUPPORTED: Final = {
    "mcp": "there is no MCP server to offer it to",
    "shopperFormExtension": "there are no storefront forms",
}
_SPOKEN: Final = {
    "": "no arguments",
    "E": "empty parentheses",
    "S": "one string",
    "S+": "one or more strings",
    "N": "one number",
    "B": "true or false",
    "L": "a lambda, such as `row => ...`",
}


@dataclass(frozen=True, slots=True)
class _Rule:
    forms: tuple[str, ...]
    keys: Mapping[str, str]
    """From each key to the kind of its value, which is "" for a flag."""
    repeatable: bool

    def takes(self) -> str:
        keys = [f"`{key}=`" if kind else f"`{key}`" for key, kind in self.keys.items()]
        ways = [_SPOKEN[form] for form in self.forms]
        if keys:
            ways.append(f"the keys {', '.join(keys)}")
        return ", or ".join(ways)


def _rules(entries: str) -> dict[str, _Rule]:
    rules = {}
    for name, inside, star in re.findall(r"(\w+)(?:\(([^)]*)\))?(\*?)", entries):
        forms = inside.split("|")
        keyed = "" if forms[-1] in _SPOKEN else forms.pop()
        rules[name] = _Rule(tuple(forms), dict(re.findall(r"(\w+)=?(\w?)", keyed)), bool(star))
    return rules


LEGAL: Final = {
    place: _rules(entries if place in _UNDESCRIBED else f"{entries} description(S)")
    for place, entries in _TABLE.items()
}


@dataclass(slots=True)
class Note:
    """An annotation that passed the table."""

    at: Token
    values: tuple[Value, ...] = ()
    keys: dict[str, Value] = field(default_factory=dict)


@dataclass(slots=True)
class Notes:
    by_name: dict[str, list[Note]] = field(default_factory=dict)
    written: set[str] = field(default_factory=set)
    """The refused ones too, so that nothing is called missing because it was malformed."""

    def __contains__(self, name: str) -> bool:
        return name in self.written

    def get(self, name: str) -> Note | None:
        return self.by_name[name][0] if name in self.by_name else None

    def all(self, name: str) -> Sequence[Note]:
        return self.by_name.get(name, ())

    def value(self, name: str, default: Value = None) -> Value:
        note = self.get(name)
        return note.values[0] if note and note.values else default

    def values(self, name: str) -> tuple[Value, ...]:
        return tuple(value for note in self.all(name) for value in note.values)


def read(place: str, annotations: Sequence[nodes.Annotation], refuse: Refuse) -> Notes:
    notes = Notes()
    for annotation in annotations:
        at, name = annotation.at, annotation.name
        try:
            rule = LEGAL[place].get(name)
            if rule is None:
                raise _not_legal(place, annotation)
            note = _note(annotation, rule)
            if name in notes and not rule.repeatable:
                raise Mistake(at, "annotation_repeated", f"@{name} is written twice: keep one")
            if name in _UNSUPPORTED:
                raise Mistake(at, "unsupported", f"remove @{name}: {_UNSUPPORTED[name]}")
            notes.by_name.setdefault(name, []).append(note)
        except Mistake as mistake:
            refuse(mistake.at, mistake.code, mistake.message)
            if (place, name) == ("automation", "schedule"):
                refuse(at, "trigger_schedule_synonym_retired", _INSTEAD[name])
        notes.written.add(name)
    return notes


def _not_legal(place: str, annotation: nodes.Annotation) -> Mistake:
    at, name = annotation.at, annotation.name
    here = f"{'an' if place[0] == 'a' else 'a'} {place}"
    if _RETIRED.fullmatch(name) or name in _RETIRED_ON.get(place, ()):
        fix = _INSTEAD.get(name, "import with `use`" if name.startswith("use") else "remove it")
        return Mistake(at, "annotation_retired", f"@{name} is retired on {here}: {fix}")
    if elsewhere := [other for other, rules in LEGAL.items() if name in rules]:
        message = f"@{name} is not legal on {here}, only on: {', '.join(elsewhere)}"
        return Mistake(at, "annotation_misplaced", message)
    hint = suggest(name, LEGAL[place]) or f"; {here} takes @{', @'.join(LEGAL[place])}"
    return Mistake(at, "annotation_unknown", f"there is no annotation @{name}{hint}")


def _kind(value: nodes.Expr) -> str:
    if not isinstance(value, nodes.Literal):
        return "L" if isinstance(value, nodes.Lambda) else "X"
    if isinstance(value.value, str | bool):
        return "S" if isinstance(value.value, str) else "B"
    return "N" if is_number(value.value) else "X"


def _note(annotation: nodes.Annotation, rule: _Rule) -> Note:
    at, options = annotation.at, annotation.options or ()
    if rule.keys and options and all(key or isinstance(v, nodes.Name) for key, v in options):
        return Note(at, keys=_keys(annotation, options, rule))
    kinds = {"=" if key else _kind(value) for key, value in options}
    if not options:
        forms = {"" if annotation.options is None else "E"}
    else:
        forms = (kinds if len(options) == 1 else set()) | ({"S+"} if kinds == {"S"} else set())
    if forms.intersection(rule.forms):
        return Note(at, tuple(v.value if isinstance(v, nodes.Literal) else v for _, v in options))
    if "L" in rule.forms and "L" in kinds and options[1:]:
        raise Mistake(at, "retired_comma_connective", "`,` joins no conditions: write `||`")
    if "L" in rule.forms and len(options) == 1:
        raise Mistake(at, "retired_filter_annotation", f"@filter takes {rule.takes()}")
    raise Mistake(at, "annotation_form", f"@{annotation.name} takes {rule.takes()}")


def _keys(
    annotation: nodes.Annotation, options: Sequence[tuple[Token | None, nodes.Expr]], rule: _Rule
) -> dict[str, Value]:
    keys: dict[str, Value] = {}
    for written, value in options:
        at = written or value.at
        key, kind = at.text, rule.keys.get(at.text)
        about = f"`{key}` of @{annotation.name}"
        if (annotation.name, key) == ("trigger", "partition"):
            raise Mistake(at, "trigger_partition_retired", f"{about} is retired: remove it")
        if kind is None:
            hint = suggest(key, rule.keys) or f"; it takes {rule.takes()}"
            raise Mistake(at, "annotation_key", f"@{annotation.name} has no key `{key}`{hint}")
        if bool(kind) != bool(written):
            fix = f"takes a value: write `{key}=...`" if kind else "is a flag: give it no value"
            raise Mistake(at, "annotation_key", f"{about} {fix}")
        if key in keys:
            raise Mistake(at, "annotation_key", f"{about} is written twice: keep one")
        if kind in ("", "X"):
            keys[key] = value if kind else True
        elif kind == "S" and (words := trees.dotted(value)):
            keys[key] = ".".join(words)
        elif isinstance(value, nodes.Literal) and _kind(value) == kind:
            keys[key] = value.value
        else:
            raise Mistake(value.at, "annotation_form", f"{about} takes {_SPOKEN[kind]}")
    return keys
