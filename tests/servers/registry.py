"""A real registry behind a proxy, archives that buildah wrote, and skopeo to pull with.

from tests.servers.registry import archives, needs_tools, open_registry
registry = await open_registry(stacks(), tmp_path, "token")
Registry.model_validate(registry.settings)
"""

import asyncio
import base64
import contextlib
import datetime
import json
import os
import secrets
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import jwt
import pytest
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.harness import eventually, free_port
from tests.servers.loopback import serve
from tests.servers.proxy import Proxy

USERNAME, PASSWORD = "publisher", "pässword with: spaces"
TOOLS = ("buildah", "docker-registry", "htpasswd", "skopeo")

needs_tools = pytest.mark.skipif(
    not (all(map(shutil.which, TOOLS)) or os.environ.get("CI")), reason=f"needs {', '.join(TOOLS)}"
)


@dataclass
class Archives:
    single: Path
    """For linux/amd64, with gzip layers."""
    packed: Path
    """The same as a layout directory, which GNU tar then packed with extended headers."""
    multi: Path
    """An index of linux/amd64 and linux/arm64."""


@pytest.fixture(scope="session")
def archives(tmp_path_factory):
    home = tmp_path_factory.mktemp("images")
    storage = ("--root", home / "root", "--runroot", home / "run", "--storage-driver", "vfs")

    def buildah(*arguments):
        done = subprocess.run(("buildah", *storage, *arguments), cwd=home, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()

    (app := home / "context/app").mkdir(parents=True)
    (app / "data").write_bytes(os.urandom(300_000))
    (app / "link").symlink_to("data")
    (home / "context/Containerfile").write_text("FROM scratch\nCOPY app /app\n")
    for platform in ("linux/amd64", "linux/arm64"):
        tag = platform.partition("/")[2]
        names = (f"--tag=localhost/{tag}", "--manifest=localhost/both")
        buildah("build", "--isolation=chroot", f"--platform={platform}", *names, "context")
    made = Archives(home / "single.tar", home / "packed.tar", home / "multi.tar")
    buildah("push", "localhost/amd64", f"oci-archive:{made.single}")
    buildah("push", "--disable-compression", "localhost/amd64", f"oci:{home / 'layout'}")
    subprocess.run(
        ("tar", "--format=pax", "-cf", made.packed, "-C", home / "layout", "."), check=True
    )
    buildah("manifest", "push", "--all", "localhost/both", f"oci-archive:{made.multi}")
    return made


class TokenService:
    """Signs the tokens that the registry's `token` authentication takes."""

    def __init__(self):
        self.password = PASSWORD
        """Change it to revoke the credential."""
        self.actions = ["pull", "push"]
        self.issued = []
        self._key = ec.generate_private_key(ec.SECP256R1())
        name, now = x509.Name.from_rfc4514_string("CN=tokens"), datetime.datetime.now(datetime.UTC)
        day = datetime.timedelta(days=1)
        unsigned = x509.CertificateBuilder(
            name, name, self._key.public_key(), 1, now - day, now + day
        )
        self.certificate = unsigned.sign(self._key, hashes.SHA256())

    def issue(self, *repositories):
        access = [{"type": "repository", "name": r, "actions": self.actions} for r in repositories]
        claims = {"iss": "tokens", "aud": "registry", "sub": USERNAME, "access": access}
        claims |= {"exp": int(time.time()) + 300, "jti": secrets.token_hex(8)}
        chain = [
            base64.b64encode(self.certificate.public_bytes(serialization.Encoding.DER)).decode()
        ]
        self.issued.append(jwt.encode(claims, self._key, "ES256", {"x5c": chain}))
        return self.issued[-1]

    async def handle(self, request):
        pair = base64.b64encode(f"{USERNAME}:{self.password}".encode()).decode()
        if request.headers.get("Authorization") != f"Basic {pair}":
            return web.Response(status=401, text=f"refused: {request.headers.get('Authorization')}")
        scopes = request.query.getall("scope", ())
        return web.json_response({"token": self.issue(*(s.split(":")[1] for s in scopes))})


@dataclass
class RealRegistry:
    proxy: Proxy
    """In front of it. `settings` lead through it, and `pull` does not."""
    settings: dict
    tokens: TokenService
    data: Path

    def writes(self):
        return [sent for sent in self.proxy.forwarded if sent[0] not in ("GET", "HEAD")]

    async def pull(self, reference):
        """Has skopeo copy `repository@digest` or `repository:tag`. Gives its digest."""
        into = self.data.parent / f"pulled-{secrets.token_hex(4)}"
        source = f"docker://{self.proxy.upstream.removeprefix('http://')}/{reference}"
        process = await asyncio.create_subprocess_exec(
            *("skopeo", "--insecure-policy", "copy", "--all", "--preserve-digests", "--quiet"),
            *("--src-tls-verify=false", f"--src-creds={USERNAME}:{PASSWORD}"),
            *(f"--digestfile={into}.digest", source, f"dir:{into}"),
            stderr=subprocess.PIPE,
        )
        _, complaint = await process.communicate()
        assert process.returncode == 0, complaint.decode()
        return Path(f"{into}.digest").read_text().strip()


async def open_registry(stack, parent, auth="basic"):
    """`auth` is `basic` or `token`."""
    (home := parent / f"registry-{secrets.token_hex(4)}").mkdir()
    address, tokens = f"127.0.0.1:{free_port()}", TokenService()
    proxy = await Proxy(f"http://{address}").open(stack)
    settings = {"url": proxy.url, "username": USERNAME, "password": PASSWORD, "allowLoopback": True}
    if auth == "basic":
        command = ("htpasswd", "-Bbc", "-C4", home / "users", USERNAME, PASSWORD)
        subprocess.run(command, check=True, capture_output=True)
        guard = {"htpasswd": {"realm": "registry", "path": str(home / "users")}}
    else:
        realm, roots = await serve(stack, tokens.handle), home / "roots.pem"
        roots.write_bytes(tokens.certificate.public_bytes(serialization.Encoding.PEM))
        names = {"realm": f"{realm}/token", "service": "registry", "issuer": "tokens"}
        guard = {"token": {**names, "rootcertbundle": str(roots)}}
        settings["tokenOrigins"] = [realm]
    storage = {"filesystem": {"rootdirectory": str(home / "data")}}
    config = {"version": "0.1", "http": {"addr": address}, "storage": storage, "auth": guard}
    (home / "config.yml").write_text(json.dumps(config))
    await run_server(
        stack, home / "log", proxy.upstream, "docker-registry", "serve", home / "config.yml"
    )
    return RealRegistry(proxy, settings, tokens, home / "data")


async def run_server(stack, log, url, *command, env=None):
    """Until the stack closes. It returns once `url` answers."""
    with log.open("wb") as output:
        process = await asyncio.create_subprocess_exec(
            *command, stdout=output, stderr=output, env=env
        )
    stack.push_async_callback(process.wait)
    stack.callback(lambda: process.returncode is None and process.kill())

    async def answers():
        if process.returncode is not None:
            raise RuntimeError(f"{command[0]} exited:\n{log.read_text()}")
        with contextlib.suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", url):
                return True
        return False

    await eventually(answers, timeout=60)
    return process
