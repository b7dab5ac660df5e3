"""The shop example, with a warehouse that also keeps each product's latest price."""

import shutil

import yaml
from aiohttp import web

from examples.shop.warehouse import stocked
from memql.resources.manifests import load
from tests.harness import SHOP
from tests.servers.loopback import serve_app

PRODUCT, PRICE = "v1:shop:product", "v1:shop:price"


class Depot:
    def __init__(self, folder):
        self.folder = folder
        self.warehouse = stocked()
        self.pushes = []
        self.prices = {}
        self.refused = set()
        """The products whose prices it turns down."""

    async def open(self, stack):
        """Serves, and writes a copy of the example that points here."""
        app = self.warehouse.application()
        app.add_routes([web.post("/latest", self._take), web.get("/latest/{id}", self._give)])
        url = await serve_app(stack, app)

        secret, connector = yaml.safe_load_all((SHOP / "warehouse.yaml").read_text())
        http = connector["spec"]["http"]
        http["baseUrl"] = url
        http["domains"][1] |= {"push": {"path": "/latest"}, "get": {"path": "/latest/{id}"}}
        shutil.copytree(SHOP / "shop", self.folder / "shop")
        (self.folder / "warehouse.yaml").write_text(yaml.safe_dump_all([secret, connector]))
        return self

    def program(self, **more_domains):
        """As the arguments of `start`."""
        found = load([self.folder])
        return {
            "domains": found.bundles | more_domains,
            "connectors": {"warehouse": found.connectors["warehouse"].as_json()},
            "secrets": found.secrets,
        }

    def cents(self):
        return {product: price["cents"] for product, price in self.prices.items()}

    async def _take(self, request):
        push = await request.json()
        if push["rowId"] in self.refused:
            return web.json_response({"error": f"no such product: {push['rowId']}"}, status=422)
        if push["idempotencyKey"] not in [seen["idempotencyKey"] for seen in self.pushes]:
            self.prices[push["rowId"]] = push["payload"]
        self.pushes.append(push)
        return web.json_response({})

    async def _give(self, request):
        if request.match_info["id"] not in self.prices:
            raise web.HTTPNotFound
        return web.json_response(self.prices[request.match_info["id"]])
