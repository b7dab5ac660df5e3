"""A registry that the operator has declared, and the only hosts that it may send us to."""

import ssl
from functools import cached_property
from typing import Self

from pydantic import model_validator
from yarl import URL

from memql.effects.remote import secure_url
from memql.effects.settings import Credential, Seconds
from memql.errors import Invalid
from memql.resources.base import Model


class Registry(Model):
    url: str
    """Its origin, such as `https://ghcr.io`."""
    username: str | None = None
    password: Credential | None = None
    """With `username`, sent as basic auth or exchanged for a token, as the registry asks."""
    token: Credential | None = None
    """A bearer token to send as it is."""
    token_origins: tuple[str, ...] = ()
    """Where else it may have the password sent, such as `https://auth.docker.io`."""
    download_origins: tuple[str, ...] = ()
    """Where else it may redirect a download. They are sent no credential."""
    ca_certificate: str | None = None
    """A private authority's certificate, as PEM. It is trusted besides the system's."""
    allow_loopback: bool = False
    """Permits plain HTTP to this machine."""
    seconds: Seconds = 30
    """The longest silence."""

    @property
    def origin(self) -> URL:
        return self.origins(self.url)[0]

    @cached_property
    def trust(self) -> ssl.SSLContext | None:
        if self.ca_certificate is None:
            return None
        context = ssl.create_default_context()
        context.load_verify_locations(cadata=self.ca_certificate)
        return context

    def origins(self, *texts: str) -> list[URL]:
        urls = [secure_url(text, "a registry's URL", self.allow_loopback) for text in texts]
        if any(url.path_qs != "/" for url in urls):
            raise Invalid("url_insecure", "a registry's URL has only a scheme, a host and a port")
        return [url.origin() for url in urls]

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.username is None) != (self.password is None) or (self.password and self.token):
            raise ValueError("give a username with a password, or else a token")
        if ":" in (self.username or ""):
            raise ValueError("a username cannot hold a colon")
        try:
            self.origins(self.url, *self.token_origins, *self.download_origins)
        except Invalid as invalid:
            raise ValueError(invalid.message) from None
        return self

    @model_validator(mode="after")
    def _has_a_readable_certificate(self) -> Self:
        try:
            _ = self.trust
        except (ssl.SSLError, TypeError, ValueError):
            message = "caCertificate must be PEM text, from -----BEGIN CERTIFICATE----- on"
            raise ValueError(message) from None
        return self
