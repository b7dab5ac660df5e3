"""The program that the engines serve, in each of its editions."""

import re
from pathlib import Path

CONNECTOR = "remote"
PRICE, PRODUCT, SHELF, ORDER, MARK = (
    f"v1:chaos:{name}" for name in ("price", "product", "shelf", "order", "mark")
)
COLLECTIONS = {PRODUCT: "products", SHELF: "shelves"}
"""What the remote side calls each concept that it originates."""
TIMEOUT_SECONDS = 2
SOURCE = Path(__file__).with_name("domain.memql").read_text()


def domains(edition, shelf_is_mirror, scheduled=True):
    text = f"// Edition {edition}\n{SOURCE}"
    if not shelf_is_mirror:
        text = text.replace('@origin("remote") // flips', '@mirroredTo("remote")')
    if not scheduled:
        text = re.sub(r"@trigger\(schedule=.*", "@template", text)
    return {"chaos": text}


def connectors(url, shelf_is_mirror):
    http = {
        "baseUrl": url,
        "timeout": f"{TIMEOUT_SECONDS}s",
        "webhook": {
            "scheme": "hmac-sha256-hex",
            "signatureHeader": "X-Signature",
            "topic": "event",
            "record": "data",
        },
        "domains": [
            _pushed(PRICE),
            _mirrored(PRODUCT),
            _mirrored(SHELF) if shelf_is_mirror else _pushed(SHELF),
        ],
    }
    return {CONNECTOR: {"type": "http", "secretRef": {"name": CONNECTOR}, "http": http}}


def _pushed(concept):
    return {"concept": concept, "push": {"path": "/pushes"}}


def _mirrored(concept):
    name = COLLECTIONS[concept]
    return {
        "concept": concept,
        "fields": {"revision": "revision", "title": "title"},
        "versionField": "revision",
        "topics": {"upsert": [f"{name}.updated"], "retire": [f"{name}.deleted"]},
        "list": {
            "path": f"/{name}",
            "records": "items",
            "cursor": {"param": "after", "next": "next"},
        },
        "get": {"path": f"/{name}/{{id}}"},
    }
