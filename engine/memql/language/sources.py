"""Reads domains as bundles: their language line, their namespaces and the files that load."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from posixpath import basename, dirname, join
from typing import Final, TypeAlias

from memql.language.concepts import SourceOrigin
from memql.language.diagnostics import Refusal
from memql.language.ids import NAMESPACE
from memql.language.syntax.parser import File, clean, parse_file
from memql.language.syntax.tokens import Token

Domains: TypeAlias = Mapping[str, Mapping[str, str]]
"""From each domain's name to its files' text, by their paths within it."""

LANGUAGE: Final = (1, 0)
EDITION: Final = "2026"
MAX_DOMAIN_CHARACTERS: Final = 4_000_000
MAX_REPORTED: Final = 200
"""For each domain."""

_LINE: Final = re.compile(r'\s*(?:(memql|edition)\s*=\s*"([^"]*)"\s*)?(?:#.*)?')
_VERSION: Final = re.compile(r"([0-9]{1,9})\.([0-9]{1,9})")
_NOT_TEXT: Final = re.compile("[\0\ud800-\udfff]")
_LONGEST_SOURCE_LINE: Final = 2000


class ReportFull(Exception):
    """One domain has as many refusals as are reported, so checking further would only cost time."""


@dataclass
class Report:
    """Keeps one refusal of a code for each place, however often that place is looked at."""

    stops: bool
    by_domain: dict[str, dict[tuple[str, int, int, str], Refusal]] = field(default_factory=dict)

    def add(self, refusal: Refusal) -> None:
        found = self.by_domain.setdefault(refusal.domain, {})
        if len(found) < MAX_REPORTED:
            found.setdefault((refusal.file, refusal.line, refusal.column, refusal.code), refusal)
        elif self.stops:
            raise ReportFull

    def in_order(self) -> list[Refusal]:
        domains = [self.by_domain[name] for name in sorted(self.by_domain)]
        return [found[place] for found in domains for place in sorted(found)]


@dataclass
class Findings:
    refusals: Report = field(default_factory=lambda: Report(stops=True))
    warnings: Report = field(default_factory=lambda: Report(stops=False))


@dataclass(eq=False)
class Unit:
    """One `.memql` file, where it is mounted."""

    domain: str
    path: str
    namespace: str
    origin: SourceOrigin
    file: File
    siblings: Mapping[str, str]
    findings: Findings

    @cached_property
    def _lines(self) -> list[str]:
        return self.file.text.split("\n")

    def refuse(self, at: Token, code: str, message: str) -> None:
        self.findings.refusals.add(self._located(at, code, message))

    def warn(self, at: Token, code: str, message: str) -> None:
        self.findings.warnings.add(self._located(at, code, message))

    def _located(self, at: Token, code: str, message: str) -> Refusal:
        column = at.offset - self.file.text.rfind("\n", 0, at.offset)
        shown = self._lines[at.line - 1][:_LONGEST_SOURCE_LINE]
        return Refusal(code, _printable(message), self.domain, self.path, at.line, column, shown)


def _printable(message: str) -> str:
    return _NOT_TEXT.sub("\ufffd", message[:_LONGEST_SOURCE_LINE])


def mount(domains: Domains, core: Domains, findings: Findings) -> list[Unit]:
    units = [u for name in sorted(core) for u in _Domain(name, core[name], findings).units("core")]
    reserved = {*core, *[unit.namespace for unit in units]}
    for name in sorted(domains):
        domain = _Domain(name, domains[name], findings)
        if name in core:
            message = f"`{name}` is a built-in domain, so this one is skipped: rename it"
            findings.warnings.add(domain.refusal("", 0, "domain_reserved", message))
        elif not name.startswith("_"):
            for unit in domain.units("bundle"):
                if unit.namespace in reserved:
                    message = f"the namespace `{unit.namespace}` is built in: choose another"
                    domain.refuse(unit.path, 1, "namespace_reserved", message)
                else:
                    units.append(unit)
    return units


@dataclass
class _Domain:
    name: str
    files: Mapping[str, str]
    findings: Findings

    def refusal(self, path: str, line: int, code: str, message: str) -> Refusal:
        shown = _printable(clean(self.files.get(path, "")).split("\n")[line - 1])
        return Refusal(code, _printable(message), self.name, path, line, 1, shown)

    def refuse(self, path: str, line: int, code: str, message: str) -> bool:
        self.findings.refusals.add(self.refusal(path, line, code, message))
        return False

    def units(self, origin: SourceOrigin) -> Iterator[Unit]:
        if not (self._is_small_text() and self._speaks_this_language()):
            return
        for path in sorted(self.files):
            if any(part.startswith(("_", ".")) for part in path.split("/")):
                continue
            if basename(path) == "memql.toml" and dirname(path):
                message = "only the memql.toml at the top of a domain is read"
                self.findings.warnings.add(self.refusal(path, 1, "language_line_unread", message))
            if path.endswith(".memql"):
                file = parse_file(self.files[path])
                namespace = self._namespace(dirname(path))
                unit = Unit(self.name, path, namespace, origin, file, self.files, self.findings)
                for mistake in file.mistakes:
                    unit.refuse(mistake.at, mistake.code, mistake.message)
                yield unit

    def _is_small_text(self) -> bool:
        size = 0
        for path, text in self.files.items():
            size += len(text)
            if size > MAX_DOMAIN_CHARACTERS:
                message = f"a domain holds at most {MAX_DOMAIN_CHARACTERS:,} characters: split it"
                return self.refuse(path, 1, "source_too_large", message)
            if found := _NOT_TEXT.search(text):
                line = clean(text[: found.start()]).count("\n") + 1
                message = "this holds a NUL or a lone surrogate: save the file as UTF-8 text"
                return self.refuse(path, line, "source_not_text", message)
        return True

    def _namespace(self, directory: str) -> str:
        path = join(directory, "namespace.pin")
        if path not in self.files:
            return join(self.name, directory).rstrip("/").replace("/", ".")
        pin = clean(self.files[path]).strip()
        if NAMESPACE.fullmatch(pin):
            return pin
        message = "a pin is one line: lower-case segments such as `shop` or `shop:books`"
        self.refuse(path, 1, "namespace_invalid", message)
        return self.name

    def _speaks_this_language(self) -> bool:
        path = "memql.toml"
        if path not in self.files:
            return True
        expected = f'write `memql = "{LANGUAGE[0]}.{LANGUAGE[1]}"` and `edition = "{EDITION}"`'
        keys: dict[str, tuple[int, str]] = {}
        for number, line in enumerate(clean(self.files[path]).split("\n"), 1):
            entry = _LINE.fullmatch(line)
            if not entry or entry[1] in keys:
                return self.refuse(
                    path, number, "language_line_malformed", f"{expected}, once each"
                )
            if entry[1]:
                keys[entry[1]] = (number, entry[2])
        number, written = keys.get("memql", (1, ""))
        version = _VERSION.fullmatch(written)
        if not version or "edition" not in keys:
            return self.refuse(path, number, "language_line_malformed", expected)
        if (declared := (int(version[1]), int(version[2]))) != LANGUAGE:
            code = "language_version_" + ("newer" if declared > LANGUAGE else "unsupported")
            return self.refuse(path, number, code, f"language {written} is not served: {expected}")
        number, edition = keys["edition"]
        message = f"edition {edition} is not known: {expected}"
        return edition == EDITION or self.refuse(path, number, "edition_unknown", message)
