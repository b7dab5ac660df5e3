"""What each file can name: its own namespace first, then what it imports."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Final

from memql.language import annotations
from memql.language.diagnostics import suggest
from memql.language.sources import Unit
from memql.language.syntax import nodes
from memql.language.syntax.roles import KINDS
from memql.language.syntax.tokens import Token

_GLOBAL_KINDS: Final = ("rule", "capability")
_APPLIED_ALIKE: Final = {"spec": "trait", "trait": "spec"}
_FOLDERS: Final = {"query": "queries", "policy": "policies", "logic": "logic"}


@dataclass(eq=False)
class Declared:
    """A declaration in its file. Whatever is said of it goes through here, and so names it."""

    unit: Unit
    node: nodes.Declaration
    notes: annotations.Notes = field(init=False)
    refused: bool = False

    def __post_init__(self) -> None:
        self.notes = annotations.read(self.kind, self.node.annotations, self.refuse)

    @property
    def kind(self) -> str:
        return self.node.kind

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def qualified(self) -> str:
        return self.name if self.kind == "capability" else f"{self.unit.namespace}.{self.name}"

    @property
    def disabled(self) -> bool:
        return "disabled" in self.notes

    @property
    def description(self) -> str:
        return self.node.doc or self.notes.value("description", "")

    def at(self, annotation: str) -> Token:
        """The annotation if it is there, and otherwise the declaration's name."""
        return (self.notes.get(annotation) or self.node).at

    def refuse(self, at: Token, code: str, message: str) -> None:
        self.refused = True
        self.unit.refuse(at, code, f"{self.kind} {self.name}: {message}")

    def warn(self, at: Token, code: str, message: str) -> None:
        self.unit.warn(at, code, f"{self.kind} {self.name}: {message}")


class Names:
    def __init__(self, units: Sequence[Unit]) -> None:
        self._by_kind: dict[str, list[Declared]] = defaultdict(list)
        self._by_name: dict[tuple[str, str], dict[str, Declared]] = defaultdict(dict)
        """By kind and name, and then by namespace."""
        self._imports: dict[Unit, dict[tuple[str, str], Declared]] = defaultdict(dict)
        self._excused = {name for unit in units for name in unit.file.unparsed}
        """Names whose absence has been reported already."""
        self.namespaces = {unit.namespace: unit.origin for unit in units}
        for unit in units:
            for node in unit.file.declarations:
                self._declare(Declared(unit, node))
        for unit in units:
            for use in unit.file.uses:
                for name, alias in use.names:
                    self._import(unit, use.path, name, alias)

    def of_kind(self, *kinds: str) -> list[Declared]:
        return [declared for kind in kinds for declared in self._by_kind[kind]]

    def everywhere(self, kind: str, name: str) -> list[Declared]:
        return list(self._by_name.get((kind, name), {}).values())

    def find(self, unit: Unit, name: str, *kinds: str) -> Declared | None:
        for kind in kinds:
            if own := self._by_name.get((kind, name), {}).get(unit.namespace):
                return own
        imports = self._imports[unit]
        reachable = [imports[kind, name] for kind in kinds if (kind, name) in imports]
        for kind in kinds:
            if kind in ("builtin", "action"):  # the core's need no import
                reachable += (d for d in self.everywhere(kind, name) if d.unit.origin == "core")
        return next(iter(reachable), None)

    def find_anywhere(self, unit: Unit, name: str, *kinds: str) -> Declared | None:
        """As `find`, and failing that, the only one of that name in any bundle, or in the core."""
        if found := self.find(unit, name, *kinds):
            return found
        others = [declared for kind in kinds for declared in self.everywhere(kind, name)]
        others = [declared for declared in others if declared.unit.origin != "core"] or others
        return others[0] if len(others) == 1 else None

    def why_missing(self, unit: Unit, name: str, *kinds: str) -> str | None:
        """None where the cause has a refusal of its own."""
        if name in self._excused:
            return None
        others = [declared for kind in kinds for declared in self.everywhere(kind, name)]
        if others:
            namespace, kind = others[0].unit.namespace.replace(":", "."), others[0].kind
            use = f"use {namespace}.{_FOLDERS.get(kind, kind + 's')}.{{ {name} }}"
            return f"`{name}` is in another namespace: add `{use}` at the top of this file"
        missing = f"there is no {' or '.join(kinds)} `{name}`"
        if other_kind := self.find(unit, name, *sorted(KINDS)):
            return f"{missing}; that is the name of a {other_kind.kind}"
        return missing + suggest(name, (d.name for kind in kinds for d in self._by_kind[kind]))

    def require(
        self, user: Declared, at: Token, name: str, code: str, *kinds: str, anywhere: bool = False
    ) -> Declared | None:
        found = (self.find_anywhere if anywhere else self.find)(user.unit, name, *kinds)
        if found is None:
            user.refused = True
            if why := self.why_missing(user.unit, name, *kinds):
                user.refuse(at, code, why)
        return found

    def _declare(self, declared: Declared) -> None:
        self._by_kind[declared.kind].append(declared)
        namespace = declared.unit.namespace
        for name in (declared.name, *declared.notes.values("alias")):
            named = self._by_name[declared.kind, name]
            others = named.values() if declared.kind in _GLOBAL_KINDS else ()
            # A bundle may restate a core capability, as it may a core builtin's executor.
            rivals = [d for d in others if d.kind == "rule" or d.unit.origin != "core"]
            twins = self._by_name.get((_APPLIED_ALIKE.get(declared.kind, ""), name), {})
            if earlier := named.get(namespace) or twins.get(namespace) or next(iter(rivals), None):
                place = f"{earlier.unit.domain}/{earlier.unit.path}:{earlier.node.at.line}"
                message = f"`{name}` is already declared at {place}: rename one"
                declared.refuse(declared.node.at, "construct_duplicate", message)
            else:
                named[namespace] = declared

    def _import(self, unit: Unit, path: tuple[str, ...], at: Token, alias: str) -> None:
        found = self._imported(path, at.text)
        if not found and at.text not in self._excused:
            known = (d.name for kind in sorted(KINDS) for d in self._by_kind[kind])
            code = "signature_concept_unresolved" if path[-1] == "concepts" else "import_unresolved"
            hint = suggest(at.text, (name for name in known if name != at.text))
            if path[0] not in {name.split(":")[0].split(".")[0] for name in self.namespaces}:
                hint = f", as no namespace is named `{path[0]}`{suggest(path[0], self.namespaces)}"
            unit.refuse(at, code, f"`{'.'.join(path)}` has no `{at.text}`{hint}")
        if not found:
            self._excused.add(alias)
        for declared in found:
            key = (declared.kind, alias)
            own = self._by_name.get(key, {}).get(unit.namespace) if key[0] == "concept" else None
            if (own or self._imports[unit].setdefault(key, declared)) is not declared:
                message = f"`{alias}` already names a {key[0]} here: import this `as` another name"
                unit.refuse(at, "import_conflict", message)

    def _imported(self, path: tuple[str, ...], name: str) -> list[Declared]:
        if path[0] == "capabilities":
            return self.everywhere("capability", ".".join([*path[1:], name]))[:1]
        prefixes = [sep.join(path[:n]) for n in range(min(len(path), 20), 0, -1) for sep in ":."]
        namespace = next((prefix for prefix in prefixes if prefix in self.namespaces), "")
        found = [d for kind in KINDS if (d := self._by_name.get((kind, name), {}).get(namespace))]
        concepts = self.everywhere("concept", name)
        if (
            len(concepts) == 1
            and concepts[0] not in found
            and (path[-1] == "concepts" or not found)
        ):
            found.append(concepts[0])
        return found
