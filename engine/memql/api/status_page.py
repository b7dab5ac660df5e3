"""The status page. It holds no data: its script asks the API for that, with the visitor's key."""

import base64
import functools
import hashlib
from pathlib import Path
from string import Template
from typing import Final

from aiohttp import web

SOURCE: Final = Path(__file__).with_name("status")


async def serve(_: web.Request) -> web.Response:
    html, headers = _assembled()
    return web.Response(text=html, content_type="text/html", headers=headers)


@functools.cache
def _assembled() -> tuple[str, dict[str, str]]:
    """One document, with a policy that allows its own script and style and nothing else."""
    html, script, style = (
        (SOURCE / f"page.{kind}").read_text(encoding="utf-8") for kind in ("html", "js", "css")
    )
    policy = (
        "default-src 'none'",
        f"script-src {_hash(script)}",
        f"style-src {_hash(style)}",
        "connect-src 'self'",
        "img-src data:",
        "base-uri 'none'",
        "form-action 'none'",
        "frame-ancestors 'none'",
        "require-trusted-types-for 'script'",  # so no text can be assigned as markup
    )
    headers = {
        "Content-Security-Policy": "; ".join(policy),
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-cache",
    }
    return Template(html).substitute(script=script, style=style), headers


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
