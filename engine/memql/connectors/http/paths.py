"""Fills the {placeholders} of a path. A value stays one piece of text, whatever it holds."""

from urllib.parse import quote

from memql.connectors.http.records import look_up
from memql.language.values import Payload, is_unset, text
from memql.resources.http_values import PLACEHOLDER
from memql.sync.contract import Permanent


def fill(template: str, values: Payload) -> str:
    path = ""
    for index, part in enumerate(PLACEHOLDER.split(template)):
        if index % 2 == 0:
            path += quote(part, safe="%/?:@!$&'()*+,;=")
            continue
        value = look_up(values, part)
        if is_unset(value):
            raise Permanent(f"the path {template} needs {part}, which this record lacks")
        if value in (".", "..") and "?" not in path:
            raise Permanent(f"{part} is {value!r}, which in the path {template} names a directory")
        path += quote(text(value), safe="", errors="surrogatepass")
    return path
