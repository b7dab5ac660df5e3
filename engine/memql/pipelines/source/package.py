"""Reads the manifest out of a repository's file, which anyone who can push may have written."""

from typing import Any, Final

import yaml

from memql.errors import Invalid, NotFound
from memql.language.validation import storable
from memql.resources.documents import Loader
from memql.resources.pipeline import as_manifest

MAX_BYTES: Final = 256 << 10
MAX_NODES: Final = 100_000


def read_package(content: bytes | None, path: str) -> tuple[str, Any]:
    """The package's name, which may be empty, and its `pipeline` block."""
    if content is None:
        message = f"this commit has no {path}; add it, or give the Pipeline a manifest of its own"
        raise NotFound("pipeline_not_declared", message)
    try:
        package = _load(content)
        if not (isinstance(package, dict) and package.get("pipeline")):
            raise NotFound("pipeline_not_declared", f"{path} has no pipeline block; add one")
        if str(package.get("formatVersion", 1)) != "1":
            raise ValueError("this engine reads formatVersion 1")
        name = " ".join(str(package.get("name") or "").split())[:100]
        storable(name, "name")
        return name, as_manifest(package["pipeline"])
    except yaml.YAMLError as error:  # its own text quotes the file
        mark = getattr(error, "problem_mark", None)
        place = f"{path}:{mark.line + 1}" if mark else path
        message = f"{place}: not valid YAML: {getattr(error, 'problem', 'save it as UTF-8')}"
    except RecursionError:
        message = f"{path}: it is nested too deeply"
    except ValueError as error:
        message = f"{path}: {error}"
    raise Invalid("package_manifest_invalid", message)


def _load(content: bytes) -> Any:
    if len(content) > MAX_BYTES:
        raise ValueError(f"it is over {MAX_BYTES >> 10} KiB; move long commands into scripts")
    documents = [one for one in yaml.compose_all(content, Loader) if not one.tag.endswith(":null")]
    if len(documents) > 1:
        raise ValueError("it has several documents; keep one")
    if not documents:
        return None
    if _expanded_size(documents[0], {}) > MAX_NODES:
        raise ValueError(f"with its aliases written out it has over {MAX_NODES:,} values")
    return Loader("").construct_document(documents[0])


def _expanded_size(node: yaml.Node, known: dict[yaml.Node, int]) -> int:
    if node not in known:
        inner = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            inner = [part for pair in node.value for part in pair]
        known[node] = 1 + sum(_expanded_size(part, known) for part in inner)
    return known[node]
