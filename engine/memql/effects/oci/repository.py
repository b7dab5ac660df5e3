"""One repository of a registry, by the OCI distribution protocol."""

import contextlib
import hashlib
import re
from collections.abc import AsyncIterable, AsyncIterator, Callable, Mapping
from typing import Final

import aiohttp
from yarl import URL

from memql.effects.contract import OutcomeUnknown
from memql.effects.oci import documents, login
from memql.effects.oci.archive import Blob
from memql.effects.oci.settings import Registry
from memql.effects.remote import NOT_ACTED_ON, Remote, body_of, holds, origin_of
from memql.errors import Conflict, Forbidden, Invalid, Unavailable

ACCEPT: Final = {"Accept": ", ".join((*documents.INDEXES, *documents.MANIFESTS))}
_WORD: Final = r"[a-z0-9]+((\.|__?|-+)[a-z0-9]+)*"
_CAUSE: Final = re.compile(
    rb'"code": ?"((BLOB|DIGEST|MANIFEST|NAME|SIZE|TAG)_[A-Z_]+|UNSUPPORTED)"'
)
"""All that an error repeats of a reply."""


class Repository:
    def __init__(self, registry: Registry, name: str) -> None:
        if len(name) > 255 or not re.fullmatch(f"{_WORD}(/{_WORD})*", name):
            message = f"{name[:255]!r} is no repository; write it like team/app, in lower case"
            raise Invalid("oci_repository_invalid", message)
        self.reference = f"{registry.origin.host_port_subcomponent}/{name}"
        self._registry = registry
        self._name = name
        self.remote = Remote(
            "oci", f"the registry {registry.origin}", registry.seconds, registry.trust
        )
        self._root = registry.origin / "v2" / name
        self._authorization: dict[str, str] = {}

    async def log_in(self) -> None:
        """Afresh, so that a token from before a revocation proves nothing."""
        self._authorization = {}
        with self.remote.reading():
            async with self._request("GET", self._registry.origin / "v2/") as response:
                await self._expect(response, 200)

    async def has_blob(self, blob: Blob) -> bool:
        """As it claims: a redirect to the blob's storage is a yes."""
        async with self._request("HEAD", self._root / "blobs" / blob.digest) as response:
            if response.status >= 400:
                await self._expect(response, 404)
            return response.status < 400

    async def serves_blob(self, blob: Blob) -> bool:
        async with self._request("GET", self._root / "blobs" / blob.digest) as response:
            if await self._expect(response, 200, 404) == 404:
                return False
            return await holds(response, blob.member.size, blob.digest.removeprefix("sha256:"))

    async def put_blob(self, blob: Blob, chunks: Callable[[], AsyncIterable[bytes]]) -> None:
        async with self._request("POST", self._root / "blobs/uploads/") as response:
            await self._expect(response, 202)
            url = self._upload_url(response, blob.digest)
        sent = {"Content-Type": "application/octet-stream", "Content-Length": f"{blob.member.size}"}
        async with self._request("PUT", url, sent, chunks) as response:
            await self._expect(response, 201)

    async def manifest(self, reference: str) -> tuple[str, bytes] | None:
        """Its media type and its bytes, by tag or by digest."""
        async with self._request("GET", self._root / "manifests" / reference, ACCEPT) as response:
            if await self._expect(response, 200, 404) == 404:
                return None
            return response.content_type, await body_of(response, documents.MAX_JSON_BYTES)

    async def digest_of(self, reference: str) -> str | None:
        """Computed from the bytes, whatever the registry says of them."""
        found = await self.manifest(reference)
        return digest_of(found[1]) if found else None

    async def put_manifest(self, reference: str, media_type: str, body: bytes) -> None:
        url, sent = self._root / "manifests" / reference, {"Content-Type": media_type}
        async with self._request("PUT", url, sent, lambda: body) as response:
            await self._expect(response, 201)

    @contextlib.asynccontextmanager
    async def _request(
        self,
        method: str,
        url: URL,
        headers: Mapping[str, str] | None = None,
        body: Callable[[], bytes | AsyncIterable[bytes] | None] = lambda: None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Answers one challenge, since a token can expire at any time."""
        origins = self._registry.origins(*self._registry.download_origins)
        for is_answered in (False, True):
            sent = {**(headers or {}), **self._authorization}
            async with (
                self.remote.download(url, sent, origins)
                if method == "GET"
                else self.remote.exchange(method, url, sent, body())
            ) as response:
                if response.status != 401 or is_answered:
                    yield response
                    return
            challenge = response.headers.get("WWW-Authenticate", "")
            answer = await login.answer(self.remote, self._registry, self._name, challenge)
            self._authorization = {"Authorization": answer}

    async def _expect(self, response: aiohttp.ClientResponse, *statuses: int) -> int:
        status = response.status
        if status in statuses:
            return status
        if status in (401, 403):
            raise login.refused(self.remote, self._name)
        cause = _CAUSE.search(await response.content.read(4096))
        said = f"answered {status}" + (f" ({cause[1][:40].decode()})" if cause else "")
        if response.method == "PUT" and status not in NOT_ACTED_ON:
            raise OutcomeUnknown(f"it {said}")
        if status == 429 or status >= 500:
            raise Unavailable("oci_unavailable", f"{self.remote.name} {said}; try again later")
        message = f"{self.remote.name} {said} for {self._name}; check its url and the repository"
        raise Conflict("oci_refused", message, httpStatus=status)

    def _upload_url(self, response: aiohttp.ClientResponse, digest: str) -> URL:
        """The query is kept as it is written, since a signature may cover its spelling."""
        with contextlib.suppress(KeyError, ValueError):
            url = response.url.join(URL(response.headers["Location"], encoded=True))
            if origin_of(url) == origin_of(self._root) and url.user is None:
                query = "&".join(filter(None, (url.raw_query_string, f"digest={digest}")))
                return URL(f"{url.origin()}{url.raw_path}?{query}", encoded=True)
        message = f"{self.remote.name} wants an upload sent elsewhere; use the URL that it goes by"
        raise Forbidden("oci_redirect_refused", message)


def digest_of(body: bytes) -> str:
    return f"sha256:{hashlib.sha256(body).hexdigest()}"
