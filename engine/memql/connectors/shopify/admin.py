"""Shopify's GraphQL Admin API: its credentials, its errors, and its bucket of cost points."""

import asyncio
import functools
import logging
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Final

from memql.connectors.client import JSON, Client, Grant, Reply
from memql.language.values import Payload, Value, encode_json
from memql.resources.shopify import ShopifySpec
from memql.sync.contract import ConnectorError, Outage

VERSION: Final = "2026-07"
TOKEN_HEADER: Final = "X-Shopify-Access-Token"
WIDTH: Final = 4
LARGEST_PAGE: Final = 250
LONGEST_PAUSE: Final = 15
"""Seconds. A longer wait for points is an outage."""
SUSPENDED: Final = {402: "is frozen for an unpaid bill", 403: "bars this app", 423: "is locked"}
SUSPENDED_SECONDS: Final = 300

log = logging.getLogger(__name__)


@functools.cache
def document(name: str) -> str:
    """One operation of operations.graphql, with the fragments that it uses and no others."""
    source = Path(__file__).with_name("operations.graphql").read_text(encoding="utf-8")
    found = re.finditer(r"^\w+ (\w+).*?^}\n", source, re.MULTILINE | re.DOTALL)
    definitions = {match[1]: match[0] for match in found}
    names = [name]
    for used in names:
        names.extend(sorted(set(re.findall(r"\.\.\.(\w+)", definitions[used])) - set(names)))
    return "".join(definitions[used] for used in names)


class Bucket:
    """Our estimate of the store's points, corrected by every reply."""

    def __init__(self) -> None:
        self._available, self._most, self._rate = 0.0, 0.0, 0.0
        self._at = time.monotonic()

    def observe(self, status: Payload) -> None:
        self._available = float(status["currentlyAvailable"])
        self._most, self._rate = float(status["maximumAvailable"]), float(status["restoreRate"])
        self._at = time.monotonic()

    async def take(self, points: float) -> None:
        if not self._rate:
            return
        now = time.monotonic()
        left = min(self._most, self._available + (now - self._at) * self._rate) - points
        wait = -left / self._rate
        if wait > LONGEST_PAUSE:
            raise Outage("Shopify is throttling this app", wait)
        self._available, self._at = left, now
        await asyncio.sleep(max(wait, 0))


class Admin(Client):
    def __init__(self, spec: ShopifySpec, secret: Mapping[str, str]) -> None:
        base = (spec.base_url or f"https://{spec.shop}").rstrip("/")
        values = {key: value.strip() for key, value in secret.items()}
        headers, grant = dict(JSON), None
        if spec.auth == "accessToken":
            headers[TOKEN_HEADER] = values["accessToken"]
        else:
            form = {"client_id": values["clientId"], "client_secret": values["clientSecret"]}
            grant = Grant(f"{base}/admin/oauth/access_token", form, {}, TOKEN_HEADER, "")
        super().__init__(base, headers, values.values(), 20, grant)
        self._endpoint = self.url(f"/admin/api/{VERSION}/graphql.json")
        self._bucket = Bucket()
        self._costs: dict[str, float] = {}
        self._page_sizes: dict[str, int] = {}
        self._served = VERSION

    async def run(self, operation: str, paged: bool = False, **variables: Value) -> Payload:
        """The reply's data. With `paged`, `$first` is the largest size that Shopify will take."""
        throttles = 0
        while True:
            size = self._page_sizes.get(operation, LARGEST_PAGE)
            await self._bucket.take(self._costs.get(operation, 0))
            body = await self._post(operation, {**variables, "first": size} if paged else variables)
            errors = body.get("errors")
            if not errors:
                data: Payload = body["data"]
                return data
            if not isinstance(errors, list):
                errors = [{"message": str(errors)}]
            codes = {(error.get("extensions") or {}).get("code") for error in errors}
            said = self.quoted("; ".join(str(error.get("message")) for error in errors))
            if "MAX_COST_EXCEEDED" in codes and paged and size > 1:
                self._page_sizes[operation] = size // 2
                self._costs.pop(operation, None)
            elif "THROTTLED" in codes:
                throttles += 1
                if throttles > WIDTH:
                    raise Outage("Shopify is throttling this app")
            elif "SHOP_INACTIVE" in codes:
                raise Outage(f"the store is inactive: {said}", SUSPENDED_SECONDS)
            elif "ACCESS_DENIED" in codes:
                raise ConnectorError(f"Shopify denied {operation}; grant the app its scope: {said}")
            else:
                raise ConnectorError(f"Shopify failed {operation}: {said}")

    async def _post(self, operation: str, variables: Payload) -> Payload:
        request = encode_json({"query": document(operation), "variables": variables})
        reply = await self.send("POST", self._endpoint, request)
        if reply.status in SUSPENDED:
            raise Outage(f"the store {SUSPENDED[reply.status]}; see its admin", SUSPENDED_SECONDS)
        body = self.succeeded(reply).json()
        if not isinstance(body, dict) or not (body.get("data") or body.get("errors")):
            raise ConnectorError(f"{reply} with no GraphQL result; check shopify.baseUrl")
        self._note_version(reply)
        match body:
            case {"extensions": {"cost": {"requestedQueryCost": cost, "throttleStatus": status}}}:
                self._costs[operation] = float(cost)
                self._bucket.observe(status)
        return body

    def _note_version(self, reply: Reply) -> None:
        served = reply.response.headers.get("X-Shopify-API-Version", self._served)
        if served != self._served:
            self._served = served
            log.warning("Shopify answers with API %s, not %s; upgrade MemQL", served, VERSION)
