"""GitHub's published OpenAPI descriptions, of its API and its webhooks, as judges of a double."""

import functools
import json
import re
import subprocess
import tarfile
import tempfile
from pathlib import Path

import jsonschema

from tests.harness import ROOT

API = "@octokit/openapi@24.0.0"
WEBHOOKS = "@octokit/openapi-webhooks@12.1.0"
PLACEHOLDERS = {"integer": 1, "number": 1, "boolean": False, "array": [], "null": None}
FORMATTED = {"date-time": "2026-01-01T00:00:00Z", "uri": "https://github.invalid/"}


def _unless_null(keyword):
    check = jsonschema.Draft4Validator.VALIDATORS[keyword]

    def nullable(validator, value, instance, schema):
        if not (instance is None and schema.get("nullable")):
            yield from check(validator, value, instance, schema)

    return nullable


OpenApi30 = jsonschema.validators.extend(
    jsonschema.Draft4Validator,
    {name: _unless_null(name) for name in ("type", "enum", "allOf", "anyOf", "oneOf")},
)


@functools.cache
def described(package):
    """The package is unpacked, and never run."""
    kept = ROOT / "build" / f"{package.removeprefix('@').replace('/', '-')}.json"
    if not kept.exists():
        kept.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=kept.parent) as folder:
            subprocess.run(["npm", "pack", "--silent", package], cwd=folder, check=True)
            with tarfile.open(next(Path(folder).glob("*.tgz")), "r|gz") as archive:
                member = next(m for m in archive if m.name.endswith("/api.github.com.json"))
                (Path(folder) / "whole").write_bytes(archive.extractfile(member).read())
            (Path(folder) / "whole").rename(kept)
    return Description(json.loads(kept.read_bytes()))


class Description:
    def __init__(self, document):
        self.document = document
        is_30 = document["openapi"].startswith("3.0")
        self._validator = (OpenApi30 if is_30 else jsonschema.Draft202012Validator)(document)

    def resolved(self, node):
        while "$ref" in node:
            node = functools.reduce(dict.get, node["$ref"].split("/")[1:], self.document)
        return node

    def check(self, schema, value, what):
        error = jsonschema.exceptions.best_match(
            self._validator.evolve(schema=schema).iter_errors(value)
        )
        assert error is None, f"{what}: {error.json_path}: {error.message[:300]}"

    def completed(self, schema, given, what):
        """`given`, with whatever else the schema requires. A field it does not know is refused."""
        value = self._filled(schema, given)
        self.check(schema, value, what)
        return value

    def _filled(self, schema, given=...):
        schema = self.resolved(schema)
        kinds = schema.get("type", "object")
        kinds = [kinds] if isinstance(kinds, str) else kinds
        choices = schema.get("oneOf") or schema.get("anyOf") or schema.get("allOf")
        if given is ... and (schema.get("nullable") or ("null" in kinds and not choices)):
            return None
        if choices and "properties" not in schema:
            return self._filled(choices[0], given)
        if isinstance(given, list):
            return [self._filled(schema["items"], item) for item in given]
        if given is ... and kinds[0] != "object":
            text = FORMATTED.get(schema.get("format"), "x")
            return schema.get("enum", [PLACEHOLDERS.get(kinds[0], text)])[0]
        if given is ... or isinstance(given, dict):
            fields = dict.fromkeys(schema.get("required", ()), ...) | (
                {} if given is ... else given
            )
            return {name: self._filled(schema["properties"][name], v) for name, v in fields.items()}
        return given

    def operation(self, name):
        """Its method, a pattern for its path, and its description."""
        for path, methods in self.document["paths"].items():
            for method, operation in methods.items():
                if operation["operationId"] == name:
                    pattern = re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", path)
                    pattern = pattern.replace("<ref>[^/]+", "<ref>.+")  # x-multi-segment
                    return method.upper(), re.compile(pattern), operation
        raise LookupError(name)

    def arguments(self, operation, texts):
        """The parameters of the path and the query, checked, and with their types."""
        declared = {one["name"]: one for one in map(self.resolved, operation["parameters"])}
        required = {name for name, one in declared.items() if one.get("required")}
        assert required <= texts.keys() <= declared.keys(), f"wrong parameters: {list(texts)}"
        values = {}
        for name, text in texts.items():
            schema = self.resolved(declared[name]["schema"])
            values[name] = int(text) if schema.get("type") == "integer" else text
            self.check(schema, values[name], name)
        return values

    def check_body(self, operation, media_type, body):
        content = operation["requestBody"]["content"]
        assert media_type in content, f"a body of type {media_type}"
        schema = self.resolved(content[media_type]["schema"])
        assert body.keys() <= schema["properties"].keys(), f"unknown fields among {list(body)}"
        self.check(schema, body, "the request")

    def reply(self, operation, status, given):
        """Any operation may fail for want of rights, under a rate limit, or in an outage."""
        response = self.resolved(operation["responses"].get(str(status), {}))
        assert response or status >= 400, f"{status} is not among its answers"
        error = {"schema": {"$ref": "#/components/schemas/basic-error"}}
        schema = response.get("content", {}).get("application/json", error)["schema"]
        return self.completed(schema, given, f"the reply {status}")

    def webhook(self, name, given):
        content = self.document["webhooks"][name]["post"]["requestBody"]["content"]
        return self.completed(content["application/json"]["schema"], given, name)
