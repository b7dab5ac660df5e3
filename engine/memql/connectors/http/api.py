"""One REST API: its credentials, and what its replies mean."""

import base64
from collections.abc import Mapping
from urllib.parse import quote_plus

from memql.connectors.client import Client, Grant, Reply
from memql.connectors.http.paths import fill
from memql.connectors.http.selectors import selector
from memql.language.values import Payload, Value, type_name
from memql.resources.http import HttpSpec, OAuth
from memql.resources.http_domain import Fetch
from memql.resources.intervals import length
from memql.sync.contract import ConnectorError, Outage

ABSENT = (404, 410)


class Api(Client):
    def __init__(self, spec: HttpSpec, secret: Mapping[str, str]) -> None:
        auth, headers, grant = spec.auth, dict(spec.headers), None
        values = {key: secret[key].strip() for key in auth.secret_keys}
        encoded = ""
        if auth.bearer:
            headers["Authorization"] = f"Bearer {values[auth.bearer]}"
        elif auth.header:
            headers[auth.header.name] = auth.header.prefix + values[auth.header.value]
        elif auth.basic:
            encoded = _pair(values[auth.basic.username], values.get(auth.basic.password or "", ""))
            headers["Authorization"] = f"Basic {encoded}"
        elif auth.oauth:
            grant = _grant(
                auth.oauth, values[auth.oauth.client_id], values[auth.oauth.client_secret]
            )
        timeout = length(spec.timeout).total_seconds()
        secrets = [*secret.values(), encoded]
        super().__init__(spec.base_url, headers, secrets, timeout, grant)
        self._throttled = selector(spec.throttled) if spec.throttled else None
        self._failed = selector(spec.failed) if spec.failed else None

    def document(self, reply: Reply) -> Value:
        """The JSON of a reply that succeeded, by its status and by its body."""
        body = self.succeeded(reply).json()
        if self._throttled and self._throttled(body):
            raise Outage(self.explain(reply), reply.retry_after)
        if self._failed and self._failed(body):
            raise ConnectorError(self.explain(reply))
        return body

    def outline(self, reply: Reply) -> str:
        """The shape of a reply that succeeded. Its values are records, which stay out of errors."""
        body = reply.json()
        keys = isinstance(body, dict) and self.quoted(", ".join(body))
        return f"{reply} with {f'the keys {keys}' if keys else type_name(body)}"

    def accepted(self, reply: Reply) -> None:
        """Raises unless a write succeeded. A web page is a proxy's answer, and proves nothing."""
        if reply.status >= 300 or (
            reply.body and (self._throttled or self._failed or reply.is_html)
        ):
            self.document(reply)

    async def fetch(self, fetch: Fetch, values: Payload) -> Reply | None:
        """None if the server has no such record."""
        reply = await self.send("GET", self.url(fill(fetch.path, values)))
        return None if reply.status in ABSENT else reply


def _pair(username: str, password: str) -> str:
    return base64.b64encode(f"{username}:{password}".encode()).decode()


def _grant(oauth: OAuth, client_id: str, client_secret: str) -> Grant:
    if oauth.credentials_in == "body":
        form = {**oauth.params, "client_id": client_id, "client_secret": client_secret}
        return Grant(oauth.token_url, form)
    # RFC 6749, section 2.3.1: each half is form-encoded first.
    pair = _pair(quote_plus(client_id), quote_plus(client_secret))
    return Grant(oauth.token_url, oauth.params, {"Authorization": f"Basic {pair}"})
