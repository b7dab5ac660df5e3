"""The `shopify` connector: mirrors a store's products, customers and orders, and pushes prices."""

from collections.abc import Mapping, Sequence

from memql.connectors import signatures
from memql.connectors.domains import mapping_digest
from memql.connectors.shopify import kinds
from memql.language.concepts import Concept
from memql.resources.connector import ConnectorSpec
from memql.resources.intervals import length
from memql.resources.shopify import ShopifySpec
from memql.sync.contract import Connector, ConnectorType, Domain, Webhook


class ShopifyType(ConnectorType):
    def domains(self, spec: ConnectorSpec, concepts: Mapping[str, Concept]) -> Sequence[Domain]:
        block = _block(spec)
        sweep, poll = length(block.reconcile_every), length(block.poll_every)
        mirrors = [
            Domain(
                name,
                "updatedAt" if "updatedAt" in concepts[name].schema.fields else None,
                mapping_digest(concepts[name], block.shop),
                sweep,
                poll,
            )
            for name in kinds.mirrors(concepts)
        ]
        return mirrors + [Domain(name, reconcile_every=sweep) for name in kinds.prices(concepts)]

    def problems(self, spec: ConnectorSpec, concepts: Mapping[str, Concept]) -> Sequence[str]:
        mirrors = kinds.mirrors(concepts)
        return [
            f"Shopify cannot fill {name}; name a mirror {', '.join(kinds.KINDS)} as in its bundle"
            for name, concept in concepts.items()
            if concept.data_state == "mirror" and name not in mirrors
        ]

    def secret_keys(self, spec: ConnectorSpec) -> Sequence[str]:
        block = _block(spec)
        if block.auth == "clientCredentials":
            return ["clientId", "clientSecret"]
        return ["accessToken", *(["clientSecret"] if block.webhook_url else [])]

    def webhook(self, spec: ConnectorSpec) -> Webhook:
        # Two changes in one second have one body, and only their webhook ids tell them apart.
        return Webhook(signatures.SHOPIFY, (kinds.TOPIC, kinds.SHOP, "x-shopify-webhook-id"))

    def webhook_keys(self, spec: ConnectorSpec, secret: Mapping[str, str]) -> Sequence[str]:
        return [secret[key] for key in ("clientSecret", "previousClientSecret") if secret.get(key)]

    def bind(
        self,
        name: str,
        spec: ConnectorSpec,
        secret: Mapping[str, str],
        concepts: Mapping[str, Concept],
    ) -> Connector:
        from memql.connectors.shopify.connector import ShopifyConnector

        return ShopifyConnector(_block(spec), secret, concepts)


def _block(spec: ConnectorSpec) -> ShopifySpec:
    assert spec.shopify, "ConnectorSpec requires the block of its type"
    return spec.shopify
