"""Answers a registry's challenge: basic auth, or a token from a realm that the operator trusts."""

import base64
import re
from typing import Annotated, Final

import msgspec
from yarl import URL

from memql.effects.oci.settings import Registry
from memql.effects.remote import Remote, body_of, origin_of
from memql.errors import Forbidden, Unavailable

MAX_REPLY_BYTES: Final = 1 << 20
_Token = Annotated[str, msgspec.Meta(pattern=r"\A[!-~]*\Z")]


class _Issued(msgspec.Struct):
    token: _Token = ""
    access_token: _Token = ""


async def answer(remote: Remote, registry: Registry, repository: str, challenge: str) -> str:
    """Gives the value of the `Authorization` header."""
    if registry.token:
        return f"Bearer {registry.token.get_secret_value()}"
    if not registry.password:
        message = f"{remote.name} asks for credentials; give it a username and a password"
        raise Forbidden("oci_credential_refused", message)
    pair = f"{registry.username}:{registry.password.get_secret_value()}"
    basic = f"Basic {base64.b64encode(pair.encode()).decode()}"
    if not challenge.lower().startswith("bearer "):
        return basic

    asked = {name.lower(): value for name, value in re.findall(r'(\w+)="([^"]*)"', challenge)}
    query = {"service": asked.get("service", ""), "scope": f"repository:{repository}:pull,push"}
    realm = _trusted(remote, registry, asked.get("realm", "")).update_query(query)
    async with remote.exchange("GET", realm, {"Authorization": basic}) as response:
        if response.status in (401, 403):
            raise refused(remote, repository)
        status, body = response.status, await body_of(response, MAX_REPLY_BYTES)
    try:
        issued = msgspec.json.decode(body, type=_Issued) if status == 200 else _Issued()
    except msgspec.DecodeError:
        issued = _Issued()
    if not (token := issued.token or issued.access_token):
        message = f"the token service of {remote.name} answered {status}, with no token"
        raise Unavailable("oci_unavailable", message)
    return f"Bearer {token}"


def refused(remote: Remote, repository: str) -> Forbidden:
    message = f"{remote.name} refuses our credentials for {repository}"
    return Forbidden("oci_credential_refused", f"{message}; renew them, with the right to push")


def _trusted(remote: Remote, registry: Registry, realm: str) -> URL:
    try:
        url = URL(realm).with_user(None)
        origin = origin_of(url)
    except ValueError:
        raise Unavailable("oci_unavailable", f"{remote.name} names no token service") from None
    if origin not in map(origin_of, registry.origins(registry.url, *registry.token_origins)):
        raise Forbidden(
            "oci_realm_refused",
            f"{remote.name} asks for the password to be sent to {origin[:200]}; "
            "if you trust that, add it to its tokenOrigins",
        )
    return url
