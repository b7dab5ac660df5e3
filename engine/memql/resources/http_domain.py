"""How the `http` connector reads or pushes one concept."""

from typing import Literal, Self

from pydantic import Field, model_validator
from pydantic.alias_generators import to_camel

from memql.resources.base import Model
from memql.resources.http_values import Parameter, Selector, UrlPath
from memql.resources.intervals import Interval


def at_most_one(model: Model, *names: str) -> None:
    given = [to_camel(name) for name in names if getattr(model, name)]
    if len(given) > 1:
        raise ValueError(f"{' and '.join(given)} rule each other out; keep one")


def one_domain_each(concepts: list[str]) -> None:
    for concept in concepts:
        if concepts.count(concept) > 1:
            raise ValueError(f"{concept} has two domains; merge them")


class Topics(Model):
    """What each event means. In a topic, * stands for any text. Other events are ignored."""

    upsert: list[str] = []
    """The event holds the whole record."""
    refetch: list[str] = []
    """The event only names the record, so it is fetched with get. Wins over upsert."""
    retire: list[str] = []
    """The record was deleted. Wins over the other two."""


class CursorPaging(Model):
    param: Parameter
    next: Selector
    """Selects the next page's cursor in the reply. None ends the listing."""


class LastIdPaging(Model):
    param: Parameter
    value: Selector | None = None
    """Selects what to send from the page's last record. By default, its id."""


class PagePaging(Model):
    param: Parameter
    first: int = Field(default=1, ge=0, le=1)


class OffsetPaging(Model):
    param: Parameter


class Since(Model):
    """How to ask only for the records that changed."""

    param: Parameter
    format: Literal["rfc3339", "epoch", "epochMillis"] = "rfc3339"


class Listing(Model):
    """Reads every record. With no kind of paging, it follows a Link header if there is one."""

    path: UrlPath
    records: Selector = "@"
    """Selects the list of records in the reply."""
    cursor: CursorPaging | None = None
    last_id: LastIdPaging | None = None
    page: PagePaging | None = None
    offset: OffsetPaging | None = None
    next_url: Selector | None = None
    """Selects the next page's URL in the reply."""
    more: Selector | None = None
    """Selects true or false in the reply: whether another page follows."""
    since: Since | None = None

    @model_validator(mode="after")
    def _pages_one_way(self) -> Self:
        at_most_one(self, "cursor", "last_id", "page", "offset", "next_url")
        if "{" in self.path:
            raise ValueError("a listing's path has no record to take {fields} from; remove them")
        return self


class Fetch(Model):
    """Reads one record. 404 and 410 mean that there is none."""

    path: UrlPath
    """May hold {id}, any {field} of the concept and, for a pushed concept, {remoteId}."""
    record: Selector = "@"
    """Selects the record in the reply."""


class Request(Model):
    path: UrlPath
    """May hold {id}, {remoteId} and any {field} of the concept."""
    method: Literal["POST", "PUT", "PATCH", "DELETE"] | None = None
    """By default POST to create, PUT to update and DELETE to retire."""
    body: dict[str, Selector] | None = None
    """From each key to a selector over the row's fields and id. By default, the payload."""


class Create(Request):
    remote_id: Selector | None = None
    """Selects, in the reply, the id that the other system chose. By default, the row's id."""
    repeatable: bool = False
    """The server honours Idempotency-Key, so an uncertain create needs no read-back."""


class Find(Fetch):
    """Looks for a row's copy by what MemQL knows of it. Selecting nothing means there is none."""

    remote_id: Selector = "id"
    """Selects the other system's id in the record."""


class Push(Model):
    """Either a path that takes MemQL's envelope, or the API's own requests."""

    path: UrlPath | None = None
    batch: int | None = Field(default=None, ge=1, le=10_000)
    """With path: the most entries in one request."""
    create: Create | None = None
    update: Request | None = None
    retire: Request | None = None
    """Without it, a retired row is sent as an update."""
    find: Find | None = None
    """The read-back before an uncertain create is repeated. If the ids are ours, get will do."""
    encoding: Literal["json", "form"] = "json"
    """Of the bodies of create, update and retire."""

    @model_validator(mode="after")
    def _is_one_style(self) -> Self:
        for name in ("create", "update", "retire", "find"):
            at_most_one(self, "path", name)
        if not self.path and not self.update:
            raise ValueError("add path, for MemQL's envelope, or update, for the API's own request")
        if self.path and ("{" in self.path or self.encoding != "json"):
            raise ValueError("the envelope is JSON, sent to one fixed path; use update instead")
        if self.batch and not self.path:
            raise ValueError("only envelopes are sent in batches; remove batch")
        return self


class HttpDomain(Model):
    concept: str = Field(min_length=1, max_length=253)
    """A concept's id, such as v1:shop:product."""
    id: Selector = "id"
    """Selects a record's id. A list, such as "[repo, number]", makes a composite id."""
    fields: dict[str, Selector] | None = None
    """From each field, or nested.field, to its selector. By default, every field by its name."""
    version_field: str | None = None
    """The mapped field that rises with each change at the origin."""
    record: Selector | None = None
    """Selects this domain's record in a webhook, in place of webhook.record."""
    where: Selector | None = None
    """True of the records that belong in the mirror."""
    gone: Selector | None = None
    """True of a record that the origin still shows although it is deleted."""
    topics: Topics | None = None
    listing: Listing | None = Field(default=None, alias="list")
    get: Fetch | None = None
    poll_every: Interval | None = None
    """How often to list what changed. Needs list.since."""
    reconcile_every: Interval | None = None
    """How often to compare every record."""
    push: Push | None = None

    @model_validator(mode="after")
    def _has_what_it_needs(self) -> Self:
        if self.poll_every and not (self.listing and self.listing.since):
            raise ValueError("pollEvery needs list.since; add it, or use reconcileEvery")
        if self.topics and self.topics.refetch and not self.get:
            raise ValueError("topics.refetch needs get; add it")
        create = self.push and self.push.create
        if create and not create.repeatable and not self.read_back:
            raise ValueError(
                "a create whose reply is lost could be made twice; add push.find (or get, if the "
                "ids are ours), or set create.repeatable if Idempotency-Key is honoured"
            )
        return self

    @property
    def read_back(self) -> Fetch | None:
        """How to look for a pushed row's copy without knowing its remote id."""
        if self.push and self.push.find:
            return self.push.find
        # Among ids that the server picks, the row's own could name an unrelated record.
        return None if self.push and self.push.create and self.push.create.remote_id else self.get
