import hashlib
import hmac
import json
from dataclasses import dataclass

import aiohttp
import pytest

from tests.e2e.cluster.site import Cluster


@pytest.fixture(scope="package")
def cluster():
    with Cluster().running() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def shop(cluster, request):
    """What `make cluster` leaves running, with the agent role on the second node."""
    namespace = request.path.stem.replace("_", "-")
    placement = rf"roles.agent.nodeSelector.kubernetes\.io/hostname={cluster.nodes[1]}"
    with cluster.site(namespace, "memql") as site:
        site.deploy_example("--set", placement)
        yield site


@pytest.fixture
async def owner(shop):
    async with shop.owner() as client:
        yield client


@dataclass
class Warehouse:
    """The warehouse's own API, and webhooks that a test signs in its name."""

    http: aiohttp.ClientSession
    inbound_url: str

    async def stock(self, product_id, name, stock):
        async with self.http.put(
            f"/products/{product_id}", json={"name": name, "stock": stock}
        ) as put:
            return await put.json()

    async def prices(self, product_id):
        async with self.http.get("/prices") as listed:
            return [item for item in (await listed.json())["items"] if item["rowId"] == product_id]

    async def webhook(self, product_id, name, at="2026-01-01T00:00:00Z", key="example-secret"):
        product = {"id": product_id, "name": name, "stock": 1, "updated_at": at}
        body = json.dumps({"event": "product.updated", "data": product}).encode()
        headers = {"X-Signature": hmac.new(key.encode(), body, hashlib.sha256).hexdigest()}
        async with aiohttp.request("POST", self.inbound_url, data=body, headers=headers) as sent:
            return sent.status


@pytest.fixture
async def warehouse(shop):
    with shop.forwarded("warehouse", 8099) as url, shop.forwarded("memql-api", 8080) as api:
        headers = {"Authorization": "Bearer example-token"}
        async with aiohttp.ClientSession(url, headers=headers) as http:
            yield Warehouse(http, f"{api}/inbound/warehouse")
