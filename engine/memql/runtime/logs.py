"""Logs go to standard error: JSON lines for a collector, or plain text for a person."""

import json
import logging
import re
from datetime import UTC, datetime
from typing import Final

OWN_LOGGERS: Final = ("memql", "memql_operator")
URL_PASSWORD: Final = re.compile(r"(://[^\s/:]*:)[^\s/]+(?=@)")
"""Our own messages hold no secret, but a library's error may quote a URL."""


class TextFormatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")

    def format(self, record: logging.LogRecord) -> str:
        return _masked(super().format(record))


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _masked(record.getMessage()),
        }
        if record.exc_info:
            line["exception"] = _masked(self.formatException(record.exc_info))
        return json.dumps(line)


def configure(level: str, formatter: logging.Formatter) -> None:
    """Libraries log only warnings and worse, whatever the level: their detail is not masked."""
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    for name in OWN_LOGGERS:
        logging.getLogger(name).setLevel(level.upper())


def _masked(text: str) -> str:
    return URL_PASSWORD.sub(r"\1<redacted>", text)
