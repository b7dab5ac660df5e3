"""The few calls that the operator makes to the API server, on objects as plain JSON."""

import contextlib
import enum
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any, Final, TypeAlias

import aiohttp
import msgspec
from kubernetes.aio.client import ApiClient, Configuration
from kubernetes.aio.config import load_incluster_config

from memql.errors import Unavailable
from memql.resources.base import API_VERSION

Object: TypeAlias = dict[str, Any]

REQUEST_SECONDS: Final = 20
SILENCE_SECONDS: Final = 300
"""A log that is quiet for so long is opened again, in case its connection has died."""


class Kind(enum.Enum):
    BUNDLE = API_VERSION, "bundles"
    CONNECTOR = API_VERSION, "connectors"
    API_KEY = API_VERSION, "apikeys"
    PIPELINE = API_VERSION, "pipelines"
    PIPELINE_RUN = API_VERSION, "pipelineruns"
    CONFIG_MAP = "v1", "configmaps"
    DEPLOYMENT = "apps/v1", "deployments"
    EVENT = "v1", "events"
    JOB = "batch/v1", "jobs"
    POD = "v1", "pods"
    SECRET = "v1", "secrets"
    SERVICE_ACCOUNT = "v1", "serviceaccounts"
    VOLUME_CLAIM = "v1", "persistentvolumeclaims"

    def __init__(self, api_version: str, plural: str) -> None:
        self.api_version = api_version
        self.plural = plural


class Outdated(Unavailable):
    """The object was changed, made or deleted since we looked."""


class Rejected(Unavailable):
    """The object is invalid, or a policy or a quota forbids it."""


FAILURES: Final = {400: Rejected, 403: Rejected, 404: Outdated, 409: Outdated, 422: Rejected}


def in_cluster_client() -> ApiClient:
    # No limit on connections: each step's log holds one, and must not starve the other calls.
    configuration = Configuration(connection_pool_maxsize=0)
    load_incluster_config(configuration)  # type: ignore[no-untyped-call]
    return ApiClient(configuration)


class Kube:
    def __init__(self, client: ApiClient, namespace: str) -> None:
        self._client = client
        self._namespace = namespace

    async def list(self, kind: Kind, selectors: Mapping[str, str]) -> dict[str, Object]:
        reply = await self._call("GET", kind, query=selectors)
        return {name_of(item): item for item in reply["items"]}

    async def find(self, kind: Kind, name: str) -> Object | None:
        """Needs only the right to list."""
        return (await self.list(kind, {"fieldSelector": f"metadata.name={name}"})).get(name)

    async def get(self, kind: Kind, name: str) -> Object:
        return await self._call("GET", kind, name)

    async def create(self, kind: Kind, body: Object) -> Object:
        return await self._call("POST", kind, body=body)

    async def replace(self, kind: Kind, body: Object, *subresource: str) -> Object:
        return await self._call("PUT", kind, name_of(body), *subresource, body=body)

    async def patch(self, kind: Kind, name: str, body: Object) -> Object:
        return await self._call("PATCH", kind, name, body=body)

    async def annotate(self, kind: Kind, name: str, annotations: Mapping[str, str]) -> None:
        await self.patch(kind, name, {"metadata": {"annotations": annotations}})

    async def delete(self, kind: Kind, name: str, uid: str | None = None) -> None:
        """With what it owns. Given a `uid`, it spares another object of the same name."""
        options = {"propagationPolicy": "Background", "preconditions": {"uid": uid}}
        await self._call("DELETE", kind, name, body=options)

    @contextlib.asynccontextmanager
    async def log(
        self, pod: str, query: Mapping[str, str], follow: bool
    ) -> AsyncIterator[aiohttp.StreamReader]:
        silence = SILENCE_SECONDS if follow else REQUEST_SECONDS
        patience = aiohttp.ClientTimeout(connect=REQUEST_SECONDS, sock_read=silence)
        query = {**query, "follow": str(follow).lower()}
        async with self._request("GET", Kind.POD, (pod, "log"), None, query, patience) as response:
            yield response.content

    async def _call(
        self,
        method: str,
        kind: Kind,
        *rest: str,
        body: Object | None = None,
        query: Mapping[str, str] | None = None,
    ) -> Object:
        async with self._request(method, kind, rest, body, query, REQUEST_SECONDS) as response:
            reply: Object = msgspec.json.decode(await response.read())
            return reply

    @contextlib.asynccontextmanager
    async def _request(
        self,
        method: str,
        kind: Kind,
        rest: Sequence[str],
        body: Object | None,
        query: Mapping[str, str] | None,
        timeout: float | aiohttp.ClientTimeout,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        root = "/apis" if "/" in kind.api_version else "/api"
        path = "/".join((root, kind.api_version, "namespaces", self._namespace, kind.plural, *rest))
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        request = await self._client.param_serialize(
            method,
            path,
            query_params=dict(query or {}),
            header_params={"Content-Type": media},
            body=body,
            auth_settings=["BearerToken"],
        )
        try:
            sent = await self._client.call_api(*request, _request_timeout=timeout)
            async with sent.response as response:
                if not response.ok:
                    cause = msgspec.json.decode(await response.read()).get("message")
                    failure = FAILURES.get(response.status, Unavailable)
                    raise failure("kubernetes_refused", f"{method} {path}: {cause}")
                yield response
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
            cause = str(error) or "it did not answer in time"
            raise Unavailable("kubernetes_unavailable", f"{method} {path}: {cause}") from None


def name_of(body: Object) -> str:
    return str(body["metadata"]["name"])


def uid_of(body: Object) -> str:
    return str(body["metadata"]["uid"])


def owner_reference(api_version: str, kind: str, body: Object) -> Object:
    return {"apiVersion": api_version, "kind": kind, "name": name_of(body), "uid": uid_of(body)}


def matching(labels: Mapping[str, str]) -> dict[str, str]:
    return {"labelSelector": ",".join(f"{key}={value}" for key, value in labels.items())}


def annotations_of(body: Object) -> dict[str, str]:
    return dict(body["metadata"].get("annotations", {}))


def condition_of(body: Object | None, type: str) -> Object:
    """Empty where there is none."""
    conditions = (body or {}).get("status", {}).get("conditions", ())
    return next((condition for condition in conditions if condition["type"] == type), {})


def unschedulable(pod: Object) -> str | None:
    """Why no node will have it."""
    scheduling = condition_of(pod, "PodScheduled")
    if scheduling.get("reason") != "Unschedulable":
        return None
    return str(scheduling.get("message", "no node fits").partition(". ")[0])
