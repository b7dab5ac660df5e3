"""The few calls that the operator makes to the API server, on objects as plain JSON."""

import enum
from collections.abc import Mapping
from typing import Any, Final, TypeAlias

import aiohttp
import msgspec
from kubernetes.aio.client import ApiClient, Configuration
from kubernetes.aio.config import load_incluster_config

from memql.errors import Unavailable
from memql.resources.base import API_VERSION

Object: TypeAlias = dict[str, Any]

REQUEST_SECONDS: Final = 20


class Kind(enum.Enum):
    BUNDLE = API_VERSION, "bundles"
    CONNECTOR = API_VERSION, "connectors"
    API_KEY = API_VERSION, "apikeys"
    CONFIG_MAP = "v1", "configmaps"
    DEPLOYMENT = "apps/v1", "deployments"
    EVENT = "v1", "events"
    POD = "v1", "pods"
    SECRET = "v1", "secrets"
    SERVICE_ACCOUNT = "v1", "serviceaccounts"

    def __init__(self, api_version: str, plural: str) -> None:
        self.api_version = api_version
        self.plural = plural


class Outdated(Unavailable):
    """The object was changed, made or deleted since we looked."""


def in_cluster_client() -> ApiClient:
    configuration = Configuration()
    load_incluster_config(configuration)  # type: ignore[no-untyped-call]
    return ApiClient(configuration)


class Kube:
    def __init__(self, client: ApiClient, namespace: str) -> None:
        self._client = client
        self._namespace = namespace

    async def list(self, kind: Kind, selectors: Mapping[str, str]) -> dict[str, Object]:
        reply = await self._call("GET", kind, query=selectors)
        return {name_of(item): item for item in reply["items"]}

    async def get(self, kind: Kind, name: str) -> Object:
        return await self._call("GET", kind, name)

    async def create(self, kind: Kind, body: Object) -> Object:
        return await self._call("POST", kind, body=body)

    async def replace(self, kind: Kind, body: Object, *subresource: str) -> Object:
        return await self._call("PUT", kind, name_of(body), *subresource, body=body)

    async def annotate(self, kind: Kind, name: str, annotations: Mapping[str, str]) -> None:
        await self._call("PATCH", kind, name, body={"metadata": {"annotations": annotations}})

    async def delete(self, kind: Kind, name: str) -> None:
        await self._call("DELETE", kind, name)

    async def _call(
        self,
        method: str,
        kind: Kind,
        *rest: str,
        body: Object | None = None,
        query: Mapping[str, str] | None = None,
    ) -> Object:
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
            response = await self._client.call_api(*request, _request_timeout=REQUEST_SECONDS)
            content = await response.read()  # type: ignore[no-untyped-call]
            reply: Object = msgspec.json.decode(content)
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
            cause = str(error) or "it did not answer in time"
            raise Unavailable("kubernetes_unavailable", f"{method} {path}: {cause}") from None
        if response.status < 300:
            return reply
        failure = Outdated if response.status in (404, 409) else Unavailable
        raise failure("kubernetes_refused", f"{method} {path}: {reply.get('message')}")


def name_of(body: Object) -> str:
    return str(body["metadata"]["name"])


def annotations_of(body: Object) -> dict[str, str]:
    return dict(body["metadata"].get("annotations", {}))


def condition_of(body: Object | None, type: str) -> Object:
    """Empty where there is none."""
    conditions = (body or {}).get("status", {}).get("conditions", ())
    return next((condition for condition in conditions if condition["type"] == type), {})
