"""The `http` connector: an ordinary REST API, described in YAML."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta

from memql.connectors.domains import (
    domain_problems,
    mapping_digest,
    mirror_problems,
    unknown_fields,
)
from memql.connectors.http import webhooks
from memql.connectors.http.records import mapped_fields
from memql.language.concepts import Concept
from memql.resources.connector import ConnectorSpec
from memql.resources.http import HttpSpec
from memql.resources.http_domain import HttpDomain
from memql.resources.http_values import PLACEHOLDER
from memql.resources.intervals import length
from memql.sync.contract import Connector, ConnectorType, Domain, Webhook


class HttpType(ConnectorType):
    def domains(self, spec: ConnectorSpec, concepts: Mapping[str, Concept]) -> Sequence[Domain]:
        shaping = {"id", "fields", "version_field", "where", "gone", "listing"}
        return [
            Domain(
                domain.concept,
                domain.version_field,
                mapping_digest(concept, domain.model_dump(include=shaping, exclude_defaults=True)),
                length(domain.reconcile_every) or _usual_reconcile(concept, domain),
                length(domain.poll_every),
            )
            for domain in _block(spec).domains
            if (concept := concepts.get(domain.concept))
        ]

    def problems(self, spec: ConnectorSpec, concepts: Mapping[str, Concept]) -> Sequence[str]:
        return domain_problems("http", _block(spec).domains, concepts, _problems)

    def secret_keys(self, spec: ConnectorSpec) -> Sequence[str]:
        block = _block(spec)
        return [*block.auth.secret_keys, *(["webhookSecret"] if block.webhook else [])]

    def webhook(self, spec: ConnectorSpec) -> Webhook | None:
        webhook = _block(spec).webhook
        return webhooks.receiver(webhook) if webhook else None

    def bind(
        self,
        name: str,
        spec: ConnectorSpec,
        secret: Mapping[str, str],
        concepts: Mapping[str, Concept],
    ) -> Connector:
        from memql.connectors.http.connector import HttpConnector

        return HttpConnector(_block(spec), secret, concepts)


def _usual_reconcile(concept: Concept, domain: HttpDomain) -> timedelta | None:
    """Without one, a webhook that is lost would leave the mirror wrong for good."""
    return timedelta(days=1) if concept.data_state == "mirror" and domain.listing else None


def _block(spec: ConnectorSpec) -> HttpSpec:
    assert spec.http, "ConnectorSpec requires the block of its type"
    return spec.http


def _problems(domain: HttpDomain, concept: Concept) -> Iterator[str]:
    mapped = mapped_fields(domain, concept)
    if concept.data_state == "mirror":
        yield from mirror_problems(concept, mapped, domain.version_field)
    else:
        yield from unknown_fields(concept, mapped)
    push = domain.push
    requests = (push.create, push.update, push.retire, push.find) if push else ()
    for request in filter(None, (domain.get, *requests)):
        names = set(PLACEHOLDER.findall(request.path)) - {"id", "remoteId"}
        yield from unknown_fields(concept, sorted(names))
        if concept.data_state == "mirror":
            filled = {name.partition(".")[0] for name in mapped}
            for name in sorted(names & concept.schema.fields.keys() - filled):
                yield f"the path {request.path} needs {name}; map it under fields"
