"""Reads from disk what the operator would read from the cluster."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final, TypeVar

from pydantic import Base64Bytes

from memql.language.diagnostics import Refusal
from memql.resources.api_key import SECRET_MISSING, ApiKeySpec, Declarations, declarations
from memql.resources.base import API_VERSION, GROUP, ObjectName
from memql.resources.bundle import BundleSpec, default_domain
from memql.resources.connector import ConnectorSpec
from memql.resources.documents import Document, read_documents, read_text
from memql.resources.pipeline import PipelineSpec
from memql.resources.pipeline_run import PipelineRunSpec
from memql.resources.refusals import Refused, refusal

T = TypeVar("T")

YAML: Final = (".yaml", ".yml")
KINDS: Final = ("Bundle", "Connector", "ApiKey", "Pipeline", "PipelineRun")
TOP_LEVEL: Final = ("apiVersion", "kind", "metadata", "spec", "status")
SETTINGS_FILES: Final = ("memql.toml", "namespace.pin")


@dataclass
class Manifests:
    bundles: dict[str, dict[str, str]] = field(default_factory=dict)
    """From each domain to its files' text."""
    connectors: dict[str, ConnectorSpec] = field(default_factory=dict)
    api_keys: dict[str, ApiKeySpec] = field(default_factory=dict)
    pipelines: dict[str, PipelineSpec] = field(default_factory=dict)
    pipeline_runs: dict[str, PipelineRunSpec] = field(default_factory=dict)
    secrets: dict[str, dict[str, str]] = field(default_factory=dict, repr=False)
    directories: dict[str, Path] = field(default_factory=dict)
    """Where each domain that came from a directory is."""
    documents: dict[tuple[str, str], Document] = field(default_factory=dict, repr=False)
    """By kind and name."""

    def declared_keys(self) -> Declarations:
        return declarations(self.api_keys, self.secrets.get)

    def key_faults(self, found: Mapping[str, Refusal]) -> tuple[list[Refusal], list[Refusal]]:
        """Refusals, and warnings: a Secret is often kept apart from the resources that name it."""
        placed = [
            self.documents["ApiKey", name].refusal(r.code, r.message, "spec", "secretRef")
            for name, r in found.items()
        ]
        warnings = [fault for fault in placed if fault.code == SECRET_MISSING]
        return [fault for fault in placed if fault not in warnings], warnings


def load(paths: Iterable[Path]) -> Manifests:
    """Each path is a domain directory, a YAML file, or a directory of both. Raises `Refused`."""
    reader = _Reader()
    for path in paths:
        with reader.collecting():
            reader.read(path)
    return reader.finish()


def is_domain(directory: Path) -> bool:
    if any(_is_loaded(file.name) for file in directory.glob("*.memql")):
        return True
    return (directory / "memql.toml").exists() and not any(directory.glob("*/memql.toml"))


def read_domain(directory: Path) -> dict[str, str]:
    """Its source, and the other files that the source names, such as a prompt's template."""
    paths = list(_files(directory))
    texts = {path: read_text(path) for path in paths if _is_source(path)}
    source = "".join(texts.values())
    named = (path for path in paths if f'"{path.name}"' in source or f'/{path.name}"' in source)
    texts |= {path: read_text(path) for path in named}
    return {path.relative_to(directory).as_posix(): text for path, text in texts.items()}


def _is_source(path: Path) -> bool:
    return path.suffix == ".memql" or path.name in SETTINGS_FILES


def _files(directory: Path) -> Iterator[Path]:
    for path in _children(directory):
        yield from _files(path) if path.is_dir() else [path]


def _children(directory: Path) -> list[Path]:
    try:
        return sorted(path for path in directory.iterdir() if _is_loaded(path.name))
    except OSError as error:
        message = f"cannot read this directory: {error.strerror}"
        raise Refused([refusal("file_unreadable", message, file=str(directory))]) from None


def _is_loaded(name: str) -> bool:
    return not name.startswith((".", "_"))


class _Reader:
    def __init__(self) -> None:
        self._found = Manifests()
        self._config_maps: dict[str, dict[str, str]] = {}
        self._bundles: dict[str, BundleSpec] = {}
        self._refusals: list[Refusal] = []

    @contextlib.contextmanager
    def collecting(self) -> Iterator[None]:
        try:
            yield
        except Refused as error:
            self._refusals += error.refusals

    def read(self, path: Path) -> None:
        if not path.exists():
            cause = "no such file or directory"
        elif path.suffix == ".memql" and not path.is_dir():
            cause = f"a domain is checked as a whole; give its directory, {path.parent}"
        elif self._read_directory(path) if path.is_dir() else self._read_yaml(path):
            return
        else:
            cause = "found no .memql file and no resource here; give a domain directory or YAML"
        raise Refused([refusal("path_invalid", cause, file=str(path))])

    def finish(self) -> Manifests:
        for name, spec in self._bundles.items():
            document = self._found.documents["Bundle", name]
            try:
                self._add_domain(spec.domain_of(name), spec.source(self._config_maps))
            except Refused as error:
                self._refusals += [
                    document.refusal(r.code, f"{r.file or name}: {r.message}", "spec")
                    for r in error.refusals
                ]
        if self._refusals:
            raise Refused(self._refusals)
        return self._found

    def _read_directory(self, directory: Path) -> bool:
        found = whole = is_domain(directory)
        known = len(self._refusals)
        if whole:
            domain = default_domain(directory.resolve().name)
            self._add_domain(domain, read_domain(directory))
            self._found.directories[domain] = directory
        for path in _children(directory):
            with self.collecting():
                if path.is_dir() and not whole and any(map(_is_source, _files(path))):
                    found |= self._read_directory(path)
                elif path.suffix in YAML:
                    found |= self._read_yaml(path)
        return found or len(self._refusals) > known

    def _read_yaml(self, path: Path) -> bool:
        documents = list(read_documents(path))
        for document in documents:
            with self.collecting():
                self._read_resource(document)
        return any("kind" in document.body for document in documents)

    def _read_resource(self, document: Document) -> None:
        version, kind = document.body.get("apiVersion"), document.body.get("kind")
        if str(version).startswith(GROUP) or (version is None and kind in KINDS):
            _check_envelope(document)
        elif version != "v1":
            return
        texts = dict[str, str]
        match kind:
            case "Bundle":
                self._add(self._bundles, document, document.read(BundleSpec, "spec"))
            case "Connector":
                self._add(self._found.connectors, document, document.read(ConnectorSpec, "spec"))
            case "ApiKey":
                self._add(self._found.api_keys, document, document.read(ApiKeySpec, "spec"))
            case "Pipeline":
                self._add(self._found.pipelines, document, document.read(PipelineSpec, "spec"))
            case "PipelineRun":
                run = document.read(PipelineRunSpec, "spec")
                self._add(self._found.pipeline_runs, document, run)
            case "ConfigMap":
                self._add(self._config_maps, document, document.read(texts, "data", default={}))
            case "Secret":
                encoded = document.read(dict[str, Base64Bytes], "data", default={})
                data = {key: value.decode(errors="replace") for key, value in encoded.items()}
                data |= document.read(texts, "stringData", default={})
                self._add(self._found.secrets, document, data)

    def _add(self, known: dict[str, T], document: Document, value: T) -> None:
        kind, name = document.body["kind"], document.read(ObjectName, "metadata", "name")
        first = self._found.documents.setdefault((kind, name), document)
        if known.setdefault(name, value) != value:
            message = f"the {kind} {name} is also in {first.path}; keep one of them"
            raise Refused([document.refusal("resource_duplicate", message, "metadata", "name")])

    def _add_domain(self, domain: str, files: dict[str, str]) -> None:
        if self._found.bundles.setdefault(domain, files) != files:
            message = f"the domain {domain} is given twice, with different files; keep one of them"
            raise Refused([refusal("domain_claimed", message)])


def _check_envelope(document: Document) -> None:
    wrong = {
        str(key): "unknown field; does it belong under spec?"
        for key in document.body
        if key not in TOP_LEVEL
    }
    if document.body.get("apiVersion") != API_VERSION:
        wrong["apiVersion"] = f"use {API_VERSION}"
    if document.body.get("kind") not in KINDS:
        wrong["kind"] = f"use one of {', '.join(KINDS)}"
    if wrong:
        raise Refused(
            [document.refusal("resource_invalid", f"{k}: {fix}", k) for k, fix in wrong.items()]
        )
