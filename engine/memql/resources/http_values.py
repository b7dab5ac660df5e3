"""The kinds of text in an `http` block: selectors, paths, URLs and header names."""

import re
from typing import Annotated, Any, Final
from urllib.parse import urlsplit

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions
from pydantic import AfterValidator, Field

PLACEHOLDER: Final = re.compile(r"\{([A-Za-z_][\w.]*)\}", re.ASCII)


def _is_selector(text: str) -> str:
    try:
        _calls_known_functions(jmespath.compile(text).parsed)
    except (JMESPathError, RecursionError):
        raise ValueError(
            f"{text!r} is not a JMESPath expression; write a path such as data.items, "
            'with "double quotes" around a key that holds - or a space'
        ) from None
    return text


def _calls_known_functions(node: Any) -> None:
    if not isinstance(node, dict):
        return
    known: dict[str, Any] = Functions.FUNCTION_TABLE
    if node["type"] == "function_expression" and node["value"] not in known:
        raise ValueError(f"JMESPath has no function {node['value']}; use one of {', '.join(known)}")
    for child in node["children"]:
        _calls_known_functions(child)


def _is_path(text: str) -> str:
    if not text.startswith("/") or re.search(r"[{}#]", PLACEHOLDER.sub("", text)):
        raise ValueError("expected a path under baseUrl, such as /products/{id}?expand=tags")
    return text


def _is_url(text: str) -> str:
    try:
        url = urlsplit(text)
        whole = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        whole = False
    if not whole or re.search(r"[\s?#\\]", text):
        raise ValueError("expected a URL with no query, such as https://api.example.com/v1")
    if "@" in url.netloc:
        raise ValueError("a URL must not hold credentials; put them in the Secret, under auth")
    return text


Selector = Annotated[str, Field(max_length=2000), AfterValidator(_is_selector)]
UrlPath = Annotated[str, Field(max_length=2000), AfterValidator(_is_path)]
Url = Annotated[str, Field(max_length=2000), AfterValidator(_is_url)]
HeaderName = Annotated[str, Field(pattern=r"^[-A-Za-z0-9_.]+$", max_length=200)]
HeaderValue = Annotated[str, Field(pattern=r"^[ -~]*$", max_length=2000)]
Parameter = Annotated[str, Field(min_length=1, max_length=200)]
