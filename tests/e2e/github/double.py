"""A double of GitHub on loopback: its API, its upload host, and the storage that it redirects to.

Every request and every reply is held to GitHub's published description, and a breach fails the
test. What a description cannot say, such as who may write a check run, follows GitHub's docs.
"""

import asyncio
import contextlib
import functools
import json
import secrets
import time
import traceback
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import jwt
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.e2e.github.description import API, described
from tests.e2e.github.repository import FULL_NAME, Refusal, Repository

TOKEN = "ghp_the-personal-token"
APP_ID = "777"
UPLOAD, DOWNLOAD = "repos/upload-release-asset", "repos/get-release-asset"


@functools.cache
def app_key():
    return rsa.generate_private_key(65537, 2048)


def app_secret():
    pem = app_key().private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    return {"appId": APP_ID, "privateKey": pem.decode()}


@dataclass
class Upset:
    moment: str
    """`before` or `after` the operation takes effect."""
    outcome: object
    reached: asyncio.Event = field(default_factory=asyncio.Event)
    released: asyncio.Event = field(default_factory=asyncio.Event)

    async def happen(self, request):
        self.reached.set()
        if isinstance(self.outcome, Refusal):
            raise self.outcome
        if self.outcome == "lose":
            request.transport.abort()
        await self.released.wait()  # the handler is cancelled when its client goes away


class Double(Repository):
    """Operations are named as in the description: `repos/create-release`, `checks/update`."""

    def __init__(self):
        super().__init__()
        self.tokens = {TOKEN: None}
        """An installation's has what was asked for it."""
        self.token_lifetime = timedelta(hours=1)
        self.page_size = 100
        self.requests, self.writes, self.breaches = [], [], []
        """The operations that were asked for, and those that changed something."""
        self._upsets = defaultdict(list)
        self._description = described(API)
        self.operations["apps/get-repo-installation"] = lambda *_: (200, {"id": 55})
        self.operations["apps/create-installation-access-token"] = self._mint
        self._routes = {name: self._description.operation(name) for name in self.operations}

    def access(self, *, app=False, **options):
        """As `memql.effects.github.Access` is written."""
        return {
            "repository": FULL_NAME,
            "apiUrl": self.url,
            "uploadOrigin": self.uploads_url,
            "downloadOrigins": [self.storage_url],
            "allowLoopback": True,
            **(app_secret() if app else {"token": TOKEN}),
            **options,
        }

    def hold(self, operation, moment):
        """Its next request waits there. Await `.reached.wait()`; set `.released` to let it go."""
        return self._upset(operation, moment, "hold")

    def lose(self, operation, moment):
        """The connection of its next request drops there."""
        return self._upset(operation, moment, "lose")

    def refuse(self, operation, status, message="No", headers=None, moment="before"):
        return self._upset(operation, moment, Refusal(status, message, headers))

    def _upset(self, operation, moment, outcome):
        assert operation in self.operations and moment in ("before", "after")
        self._upsets[operation].append(Upset(moment, outcome))
        return self._upsets[operation][-1]

    @contextlib.asynccontextmanager
    async def running(self):
        async with contextlib.AsyncExitStack() as stack:

            async def serve(handler):
                server = RawTestServer(functools.partial(self._judged, handler))
                return str((await stack.enter_async_context(server)).make_url(""))

            self.url = await serve(functools.partial(self._answer, is_uploads=False))
            self.uploads_url = await serve(functools.partial(self._answer, is_uploads=True))
            self.storage_url = await serve(self._serve_content)
            yield self
        assert not self.breaches, "\n".join(self.breaches)

    async def _judged(self, handler, request):
        try:
            return await handler(request)
        except ConnectionError:
            raise
        except Exception:
            self.breaches.append(f"{request.method} {request.path}: {traceback.format_exc()}")
            return web.Response(status=400)

    async def _answer(self, request, is_uploads):
        name, operation, arguments = self._route(request)
        assert is_uploads == ("servers" in operation), "sent to the wrong host"
        assert request.headers["User-Agent"] and request.headers["X-GitHub-Api-Version"]
        self.requests.append(name)
        upset = self._upsets[name].pop(0) if self._upsets[name] else None
        body, headers = await self._body(request, name, operation), None
        try:
            self._admit(request, name, arguments)
            if upset and upset.moment == "before":
                await upset.happen(request)
            status, reply = self.operations[name](arguments, body)
            if request.method != "GET":
                self.writes.append(name)
            if upset and upset.moment == "after":
                await upset.happen(request)
        except Refusal as refusal:
            status, reply, headers = refusal.status, refusal.body, refusal.headers
        if (name, status, request.headers["Accept"]) == (DOWNLOAD, 200, "application/octet-stream"):
            location = f"{self.storage_url}/{reply['id']}?signature=a%2Fsecret"
            return web.Response(status=302, headers={"Location": location})
        if isinstance(reply, list):
            reply, headers = self._page(request, arguments, reply)
        reply = self._description.reply(operation, status, reply)
        return web.json_response(reply, status=status, headers=headers)

    def _route(self, request):
        for name, (method, pattern, operation) in self._routes.items():
            if method == request.method and (match := pattern.fullmatch(request.path)):
                texts = {**match.groupdict(), **request.query}
                return name, operation, self._description.arguments(operation, texts)
        raise AssertionError("no such operation")

    async def _body(self, request, name, operation):
        content = await request.content.read()
        if name == UPLOAD:
            assert request.content_length and request.headers["Content-Type"]
            return content
        if not content:
            assert not operation.get("requestBody", {}).get("required"), "the body is missing"
            return None
        body = json.loads(content)
        self._description.check_body(operation, request.content_type, body)
        return body

    def _admit(self, request, name, arguments):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if name.startswith("apps/"):
            try:
                claims = jwt.decode(token, app_key().public_key(), ["RS256"], issuer=APP_ID)
            except jwt.PyJWTError:
                raise Refusal(401, "A JSON web token could not be decoded") from None
            assert claims["iat"] <= time.time() < claims["exp"] <= time.time() + 600
        elif token not in self.tokens:
            raise Refusal(401, f"Bad credentials: {token}")
        elif name in ("checks/create", "checks/update") and token == TOKEN:
            raise Refusal(403, "You must authenticate via a GitHub App.")
        if "repo" in arguments and f"{arguments['owner']}/{arguments['repo']}".lower() != FULL_NAME:
            raise Refusal(404, "Not Found")

    def _mint(self, _, body):
        token, expires = f"ghs_{secrets.token_hex(18)}", datetime.now(UTC) + self.token_lifetime
        self.tokens[token] = body
        return 201, {"token": token, "expires_at": expires.strftime("%Y-%m-%dT%H:%M:%SZ")}

    def _page(self, request, arguments, items):
        size, page = min(arguments.get("per_page", 30), self.page_size), arguments.get("page", 1)
        following = {"Link": f'<{request.url.update_query(page=page + 1)}>; rel="next"'}
        return items[(page - 1) * size : page * size], following if page * size < len(items) else {}

    async def _serve_content(self, request):
        assert "Authorization" not in request.headers, "a credential followed the redirect"
        assert request.raw_path.endswith("?signature=a%2Fsecret"), "the signed URL was respelled"
        return web.Response(body=self.contents[int(request.path[1:])])
