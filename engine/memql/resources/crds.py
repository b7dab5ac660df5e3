"""Writes the CustomResourceDefinitions into a directory: `python -m memql.resources.crds DIR`."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final, TypeAlias

import yaml
from pydantic import BaseModel

from memql.resources.api_key import ApiKeySpec, ApiKeyStatus
from memql.resources.base import GROUP, LONGEST_NAME, VERSION
from memql.resources.bundle import BundleSpec, BundleStatus
from memql.resources.connector import ConnectorSpec, ConnectorStatus
from memql.resources.pipeline import PipelineSpec, PipelineStatus
from memql.resources.pipeline_run import PipelineRunSpec, PipelineRunStatus

Schema: TypeAlias = dict[str, Any]

HEADER: Final = "# Generated from memql.resources by `make generate`. Do not edit.\n"
READY: Final = '.status.conditions[?(@.type=="Ready")]'
KEPT_KEYWORDS: Final = {
    *("type", "description", "required", "enum", "pattern", "minimum", "maximum"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
}


@dataclass(frozen=True)
class Kind:
    name: str
    spec: type[BaseModel]
    status: type[BaseModel]
    columns: dict[str, str]
    wide_columns: dict[str, str]

    @property
    def plural(self) -> str:
        return f"{self.name.lower()}s"


KINDS: Final = (
    Kind(
        "Bundle",
        BundleSpec,
        BundleStatus,
        columns={"Domain": ".status.domain"},
        wide_columns={"Digest": ".status.digest"},
    ),
    Kind(
        "Connector",
        ConnectorSpec,
        ConnectorStatus,
        columns={"Type": ".spec.type", "Bound": '.status.conditions[?(@.type=="Bound")].status'},
        wide_columns={"Paused": ".spec.paused", "Secret": ".spec.secretRef.name"},
    ),
    Kind(
        "ApiKey",
        ApiKeySpec,
        ApiKeyStatus,
        columns={"User": ".spec.user", "Role": ".spec.role"},
        wide_columns={"Id": ".status.id", "Secret": ".spec.secretRef.name"},
    ),
    Kind(
        "Pipeline",
        PipelineSpec,
        PipelineStatus,
        columns={"Last run": ".status.lastRun.conclusion"},
        wide_columns={"Source": ".spec.source.url", "Run": ".status.lastRun.runId"},
    ),
    Kind(
        "PipelineRun",
        PipelineRunSpec,
        PipelineRunStatus,
        columns={"Pipeline": ".spec.pipeline", "Conclusion": ".status.conclusion"},
        wide_columns={"Run": ".status.runId", "Commit": ".status.sha"},
    ),
)


def definition(kind: Kind) -> Schema:
    spec = structural(kind.spec)
    schema = {
        "type": "object",
        "description": spec["description"],
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {
                "type": "object",
                "properties": {"name": {"type": "string", "maxLength": LONGEST_NAME}},
            },
            "spec": spec,
            # Until the operator has looked, tools must not take a resource for finished.
            "status": {**structural(kind.status), "default": {"observedGeneration": -1}},
        },
    }
    shown = {**kind.columns, "Ready": f"{READY}.status", "Status": f"{READY}.message"}
    columns = [
        *(_column(name, path) for name, path in shown.items()),
        *(_column(name, path, priority=1) for name, path in kind.wide_columns.items()),
        _column("Age", ".metadata.creationTimestamp", type="date"),
    ]
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": columns,
        "schema": {"openAPIV3Schema": schema},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": kind.name, "plural": kind.plural, "categories": ["memql"]},
            "versions": [version],
        },
    }


def structural(model: type[BaseModel]) -> Schema:
    """The model's schema in the subset that Kubernetes takes. The operator checks the rest."""
    schema = model.model_json_schema()
    return _convert(schema, schema.get("$defs", {}))


def _convert(schema: Schema, definitions: Schema) -> Schema:
    schema = dict(schema)
    if reference := schema.pop("$ref", None):
        return _convert(definitions[reference.rpartition("/")[2]] | schema, definitions)
    choices = [choice for choice in schema.pop("anyOf", ()) if choice != {"type": "null"}]
    if len(choices) == 1:
        return _convert(choices[0] | schema, definitions)

    result = {
        key: value for key, value in schema.items() if key in KEPT_KEYWORDS or key.startswith("x-")
    }
    if "const" in schema:
        result["enum"] = [schema["const"]]
    if schema.get("format") == "date-time":
        result["format"] = "date-time"
    if "properties" in schema:
        fields = schema["properties"].items()
        result["properties"] = {name: _convert(field, definitions) for name, field in fields}
    if "items" in schema:
        result["items"] = _convert(schema["items"], definitions)
    for values in (
        schema.get("additionalProperties"),
        *schema.get("patternProperties", {}).values(),
    ):
        if isinstance(values, dict):
            result["additionalProperties"] = _convert(values, definitions)
    if "type" not in schema or schema.get("additionalProperties") is True:
        result["x-kubernetes-preserve-unknown-fields"] = True
    return result


def _column(name: str, path: str, **more: object) -> Schema:
    return {"name": name, "type": "string", "jsonPath": path, **more}


def write(directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    for kind in KINDS:
        text = yaml.safe_dump(definition(kind), sort_keys=False, width=100)
        (directory / f"{kind.plural}.{GROUP}.yaml").write_text(HEADER + text)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
