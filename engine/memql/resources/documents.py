"""Reads YAML documents, remembering where each field was written."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import TypeAdapter, ValidationError

from memql.language.diagnostics import Refusal
from memql.resources.base import FieldProblem, field_problems
from memql.resources.refusals import Refused, refusal

T = TypeVar("T")


class Loader(yaml.SafeLoader):
    """Refuses a key that is given twice. PyYAML would keep the last, and drop the first unseen."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"the key {key.value[:40]!r} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return node


@dataclass(frozen=True)
class Document:
    path: Path
    body: dict[str, Any]
    node: yaml.Node

    def read(self, shape: type[T], *keys: str, default: object = None) -> T:
        value: Any = self.body
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        if value is None and default is None:
            problems = [FieldProblem(keys, "this field is required; add it")]
        else:
            try:
                return TypeAdapter(shape).validate_python(default if value is None else value)
            except ValidationError as error:
                problems = field_problems(error, *keys)
        raise Refused([self.refusal("resource_invalid", str(p), *p.path) for p in problems])

    def refusal(self, code: str, message: str, *path: str | int) -> Refusal:
        """Points at as much of `path` as the document has."""
        node, mark = self.node, self.node.start_mark
        for step in path:
            if found := _child(node, step):
                mark, node = found[0].start_mark, found[1]
        return Refusal(code, message, "", str(self.path), mark.line + 1, mark.column + 1)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        cause = "this file is not UTF-8; save it as UTF-8"
    except OSError as error:
        cause = f"cannot read this file: {error.strerror}"
    raise Refused([refusal("file_unreadable", cause, file=str(path))])


def read_documents(path: Path) -> Iterator[Document]:
    try:
        text = read_text(path)
        nodes = yaml.compose_all(text, Loader)
        pairs = list(zip(yaml.safe_load_all(text), nodes, strict=True))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        # The error's own text quotes the file, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        line, column = (mark.line + 1, mark.column + 1) if mark else (0, 0)
        message = f"not valid YAML: {getattr(error, 'problem', error)}"
        raise Refused([Refusal("yaml_invalid", message, "", str(path), line, column)]) from None
    for body, node in pairs:
        yield from _unlist(path, body, node)


def _unlist(path: Path, body: Any, node: yaml.Node) -> Iterator[Document]:
    if not isinstance(body, dict):
        return
    items = _child(node, "items")
    if body.get("kind") == "List" and items and isinstance(body["items"], list):
        for item, item_node in zip(body["items"], items[1].value, strict=True):
            yield from _unlist(path, item, item_node)
    else:
        yield Document(path, body, node)


def _child(node: yaml.Node, step: str | int) -> tuple[yaml.Node, yaml.Node] | None:
    """The node that names a step, and the one that it leads to."""
    if isinstance(node, yaml.MappingNode):
        return next((pair for pair in node.value if pair[0].value == step), None)
    if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
        return node.value[step], node.value[step]
    return None
