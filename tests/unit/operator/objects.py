"""Builds objects as the API server lists them."""

import base64

from memql_operator.snapshot import Snapshot

BOOK = "concept book {\n  title string\n}\n"


def resource(name, spec, status=None, created="2026-01-01T00:00:00Z"):
    metadata = {"name": name, "generation": 1, "creationTimestamp": created}
    return {"metadata": metadata, "spec": spec, "status": status or {"observedGeneration": -1}}


def bundle(name, text=BOOK, file="concepts.memql", status=None, created="2026", **spec):
    return resource(name, {"files": {file: text}, **spec}, status, created)


def secret(name, **data):
    encoded = {key: base64.b64encode(value.encode()).decode() for key, value in data.items()}
    return {"metadata": {"name": name, "uid": f"uid-{name}"}, "data": encoded}


def snapshot(**kinds):
    named = {
        kind: {body["metadata"]["name"]: body for body in kinds.get(kind, ())}
        for kind in Snapshot.__dataclass_fields__
    }
    return Snapshot(**named)
