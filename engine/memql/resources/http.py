"""The `http` block of a Connector: a REST API, described. Every selector is JMESPath."""

from typing import Literal, Self

from pydantic import Field, model_validator

from memql.resources.base import Model, SecretKey
from memql.resources.http_domain import HttpDomain, at_most_one, one_domain_each
from memql.resources.http_values import HeaderName, HeaderValue, Selector, Url
from memql.resources.intervals import Interval


class BasicAuth(Model):
    username: SecretKey
    """A key of the Secret."""
    password: SecretKey | None = None
    """A key of the Secret. Without it, the password is empty."""


class HeaderAuth(Model):
    name: HeaderName
    value: SecretKey
    """A key of the Secret."""
    prefix: HeaderValue = ""
    """Text that goes before the value, with its trailing space."""


class OAuth(Model):
    """The OAuth 2 client-credentials grant."""

    token_url: Url
    client_id: SecretKey
    """A key of the Secret."""
    client_secret: SecretKey
    """A key of the Secret."""
    params: dict[str, str] = {}
    """More parameters for the token request, such as scope or audience."""
    credentials_in: Literal["header", "body"] = "header"
    """Where the token request carries the client's id and secret."""


class Auth(Model):
    bearer: SecretKey | None = None
    """The key of the Secret that holds a bearer token."""
    basic: BasicAuth | None = None
    header: HeaderAuth | None = None
    oauth: OAuth | None = None

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        at_most_one(self, "bearer", "basic", "header", "oauth")
        return self

    @property
    def secret_keys(self) -> list[str]:
        keys = [self.bearer]
        if self.basic:
            keys += [self.basic.username, self.basic.password]
        if self.header:
            keys += [self.header.value]
        if self.oauth:
            keys += [self.oauth.client_id, self.oauth.client_secret]
        return [key for key in keys if key]


class HttpWebhook(Model):
    """Webhooks, signed with the Secret's webhookSecret or its previousWebhookSecret."""

    scheme: Literal[
        "hmac-sha256-hex", "hmac-sha256-base64", "github", "shopify", "stripe", "standard-webhooks"
    ]
    signature_header: HeaderName | None = None
    """For the two hmac schemes."""
    signature_prefix: HeaderValue = ""
    """For the two hmac schemes: text before the signature, such as sha256=."""
    timestamp_header: HeaderName | None = None
    """For the two hmac schemes: holds epoch seconds, and what is signed is timestamp.body."""
    replay_window: Interval = "5m"
    """How far a signed timestamp may be from now."""
    topic_header: HeaderName | None = None
    """The header that names the event."""
    topic: Selector | None = None
    """Selects the event's name in the body. With topicHeader too, the topic is header.name."""
    record: Selector = "@"
    """Selects the record, or a list of them, in the body."""

    @model_validator(mode="after")
    def _fits_its_scheme(self) -> Self:
        if self.scheme.startswith("hmac-"):
            if not self.signature_header:
                raise ValueError(f"the scheme {self.scheme} needs a signatureHeader; add it")
        elif self.signature_header or self.signature_prefix or self.timestamp_header:
            raise ValueError(
                f"the scheme {self.scheme} has its own headers; "
                "remove signatureHeader, signaturePrefix and timestampHeader"
            )
        return self


class HttpSpec(Model):
    base_url: Url
    """Every request goes to this host, and every path is under it."""
    auth: Auth = Auth()
    headers: dict[HeaderName, HeaderValue] = {}
    """Sent with every request. Credentials belong in auth."""
    timeout: Interval = "10s"
    """For one page, one record or one push."""
    concurrency: int = Field(default=32, ge=1, le=256)
    """The most pushes in flight, and likewise fetches."""
    throttled: Selector | None = None
    """True of a successful reply whose body says to slow down."""
    failed: Selector | None = None
    """True of a successful reply whose body says that the request failed."""
    webhook: HttpWebhook | None = None
    domains: list[HttpDomain] = []
    """One for each concept that names this connector."""

    @model_validator(mode="after")
    def _domains_fit(self) -> Self:
        one_domain_each([domain.concept for domain in self.domains])
        for domain in self.domains:
            if domain.topics and not self.webhook:
                raise ValueError(f"{domain.concept} has topics but there is no webhook; add one")
        return self
