"""A small warehouse system for the shop example to sync with. It owns products and takes prices.

python warehouse.py --webhook-url http://127.0.0.1:8080/inbound/warehouse
curl -X PUT localhost:8099/products/kettle -H 'Authorization: Bearer example-token' \\
    -d '{"name": "Kettle", "stock": 0}'
"""

import argparse
import hashlib
import hmac
import json
import logging
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import aiohttp
from aiohttp import web
from aiohttp.typedefs import Handler

PAGE_SIZE = 100
STARTING_STOCK = {"kettle": ("Copper kettle", 12), "teapot": ("Glass teapot", 4)}

Json = dict[str, Any]


@dataclass
class Warehouse:
    token: str = "example-token"
    webhook_secret: str = "example-secret"
    webhook_url: str | None = None
    products: dict[str, Json] = field(default_factory=dict)
    prices: dict[str, Json] = field(default_factory=dict)
    """Each push that arrived, by its idempotency key."""

    def stock(self, product_id: str, name: str, stock: int) -> Json:
        updated_at = datetime.now(UTC).isoformat()
        product = {"id": product_id, "name": name, "stock": stock, "updated_at": updated_at}
        self.products[product_id] = product
        return product

    async def announce(self, event: str, product: Json, secret: str | None = None) -> int | None:
        """Sends a signed webhook once, and gives its status. Reconciling heals one that is lost."""
        if self.webhook_url is None:
            return None
        body = json.dumps({"event": event, "data": product}).encode()
        signature = hmac.new((secret or self.webhook_secret).encode(), body, hashlib.sha256)
        headers = {"Content-Type": "application/json", "X-Signature": signature.hexdigest()}
        try:
            async with aiohttp.request(
                "POST", self.webhook_url, data=body, headers=headers
            ) as sent:
                return sent.status
        except aiohttp.ClientError as error:
            logging.warning("the webhook was not delivered: %s", error)
            return None

    def application(self) -> web.Application:
        @web.middleware
        async def authenticate(request: web.Request, handler: Handler) -> web.StreamResponse:
            if request.headers.get("Authorization") != f"Bearer {self.token}":
                raise web.HTTPUnauthorized
            return await handler(request)

        app = web.Application(middlewares=[authenticate])
        app.add_routes(
            [
                web.get("/products", self._list_products),
                web.get("/products/{id}", self._get_product),
                web.put("/products/{id}", self._put_product),
                web.delete("/products/{id}", self._delete_product),
                web.get("/prices", self._list_prices),
                web.post("/prices", self._take_price),
            ]
        )
        return app

    async def _list_products(self, request: web.Request) -> web.Response:
        rest = sorted(key for key in self.products if key > request.query.get("after", ""))
        page = rest[:PAGE_SIZE]
        items = [self.products[key] for key in page]
        return web.json_response({"items": items, "next": page[-1] if rest != page else None})

    async def _get_product(self, request: web.Request) -> web.Response:
        return web.json_response(self._find(request))

    async def _put_product(self, request: web.Request) -> web.Response:
        product_id, given = request.match_info["id"], await request.json()
        event = "product.updated" if product_id in self.products else "product.created"
        product = self.stock(product_id, given["name"], given["stock"])
        return web.json_response({**product, "webhook": await self.announce(event, product)})

    async def _delete_product(self, request: web.Request) -> web.Response:
        product = self.products.pop(self._find(request)["id"])
        product["updated_at"] = datetime.now(UTC).isoformat()
        return web.json_response({"webhook": await self.announce("product.deleted", product)})

    async def _list_prices(self, request: web.Request) -> web.Response:
        return web.json_response({"items": list(self.prices.values())})

    async def _take_price(self, request: web.Request) -> web.Response:
        self.prices.setdefault(request.headers["Idempotency-Key"], await request.json())
        return web.json_response({})

    def _find(self, request: web.Request) -> Json:
        if request.match_info["id"] not in self.products:
            raise web.HTTPNotFound
        return self.products[request.match_info["id"]]


def stocked(webhook_url: str | None = None) -> Warehouse:
    warehouse = Warehouse(webhook_url=webhook_url)
    for product_id, (name, stock) in STARTING_STOCK.items():
        warehouse.stock(product_id, name, stock)
    return warehouse


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="The shop example's warehouse system.")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8099)
    parser.add_argument("--webhook-url", default="http://127.0.0.1:8080/inbound/warehouse")
    options = parser.parse_args()
    web.run_app(stocked(options.webhook_url).application(), host=options.host, port=options.port)
