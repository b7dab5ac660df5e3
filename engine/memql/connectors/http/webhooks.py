"""What a webhook proves, and what it means for each domain."""

from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from memql.connectors import signatures
from memql.connectors.http.records import Mapper
from memql.connectors.http.selectors import selector
from memql.connectors.payloads import webhook_body
from memql.language.values import Value, text
from memql.resources.http import HttpWebhook
from memql.resources.http_domain import Topics
from memql.resources.intervals import length
from memql.sync.contract import Change, Delivery, Ref, Webhook


def receiver(spec: HttpWebhook) -> Webhook:
    window = length(spec.replay_window).total_seconds()
    kept = (spec.topic_header.lower(),) if spec.topic_header else ()
    match spec.scheme:
        case "github":
            return Webhook(signatures.GITHUB, kept)
        case "shopify":
            return Webhook(signatures.SHOPIFY, kept)
        case "stripe":
            return Webhook(signatures.Stripe(window), kept)
        case "standard-webhooks":
            return Webhook(signatures.StandardWebhooks(window), kept)
    verify = signatures.HeaderHmac(
        (spec.signature_header or "").lower(),
        bytes.fromhex if spec.scheme == "hmac-sha256-hex" else signatures.from_base64,
        spec.signature_prefix,
        spec.timestamp_header and spec.timestamp_header.lower(),
        window,
    )
    return Webhook(verify, kept)


def changes(spec: HttpWebhook, mappers: Iterable[Mapper], delivery: Delivery) -> Iterator[Change]:
    body = webhook_body(delivery)
    names = (
        spec.topic_header and delivery.headers.get(spec.topic_header.lower()),
        spec.topic and text(selector(spec.topic)(body)),
    )
    topic = ".".join(filter(None, names))
    for mapper in mappers:
        topics = mapper.domain.topics
        if topics and _matches(topic, [*topics.upsert, *topics.refetch, *topics.retire]):
            found = selector(mapper.domain.record or spec.record)(body)
            for source in found if isinstance(found, list) else [found]:
                if change := _change(mapper, topics, topic, source):
                    yield change


def _change(mapper: Mapper, topics: Topics, topic: str, source: Value) -> Change | None:
    domain, row_id = mapper.domain, mapper.id(source)
    retires = _matches(topic, topics.retire)
    if row_id and retires and mapper.belongs(source):
        return mapper.gone(source, row_id)
    # These events may hold too little of the record for `where` to judge it.
    if row_id and domain.get and (retires or _matches(topic, topics.refetch)):
        return Ref(domain.concept, row_id, mapper.payload(source)[0])
    return mapper.record(source, row_id) if mapper.belongs(source) else None


def _matches(topic: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(topic, pattern) for pattern in patterns)
