"""The `postgres` connector: mirrors tables and views of another database, and pushes to tables."""

from collections.abc import Iterator, Mapping, Sequence

from memql.connectors.domains import (
    domain_problems,
    mapping_digest,
    mirror_problems,
    unknown_fields,
)
from memql.language.concepts import Concept
from memql.resources.connector import ConnectorSpec
from memql.resources.intervals import length
from memql.resources.postgres import PostgresDomain, PostgresSpec
from memql.sync.contract import Connector, ConnectorType, Domain


class PostgresType(ConnectorType):
    def domains(self, spec: ConnectorSpec, concepts: Mapping[str, Concept]) -> Sequence[Domain]:
        return [
            Domain(
                domain.concept,
                domain.version_field,
                mapping_digest(concept, domain.table, domain.key, domain.fields, domain.gone),
                length(domain.reconcile_every),
                length(domain.poll_every),
            )
            for domain in _block(spec).domains
            if (concept := concepts.get(domain.concept))
        ]

    def problems(self, spec: ConnectorSpec, concepts: Mapping[str, Concept]) -> Sequence[str]:
        return domain_problems("postgres", _block(spec).domains, concepts, _problems)

    def secret_keys(self, spec: ConnectorSpec) -> Sequence[str]:
        return [_block(spec).uri]

    def bind(
        self,
        name: str,
        spec: ConnectorSpec,
        secret: Mapping[str, str],
        concepts: Mapping[str, Concept],
    ) -> Connector:
        from memql.connectors.postgres.connector import PostgresConnector

        block = _block(spec)
        return PostgresConnector(block, secret[block.uri].strip(), concepts)


def _block(spec: ConnectorSpec) -> PostgresSpec:
    assert spec.postgres, "ConnectorSpec requires the block of its type"
    return spec.postgres


def _problems(domain: PostgresDomain, concept: Concept) -> Iterator[str]:
    columns = domain.columns(concept.schema.fields)
    if nested := [name for name in columns if "." in name]:
        yield f"{nested[0]} is a nested field; map its top field to a jsonb column"
    if concept.data_state == "mirror":
        yield from mirror_problems(concept, columns, domain.version_field)
        return
    yield from unknown_fields(concept, columns)
    written = [*domain.key, *columns.values()]
    if len(domain.key) > 1:
        yield f"{concept.id} is pushed, so its key is the one column that takes the row's id"
    elif len(set(written)) < len(written):
        yield f"{concept.id} is pushed, so the key and each field need a column of their own"
