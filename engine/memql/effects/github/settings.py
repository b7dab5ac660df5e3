"""Where a GitHub repository is, and how to prove who we are there."""

from typing import Final, Self

from pydantic import Field, SecretStr, model_validator
from yarl import URL

from memql.effects.remote import origin_of, secure_url
from memql.effects.settings import Credential, Seconds
from memql.errors import Invalid
from memql.resources.base import Model
from memql.resources.pipeline_source import PUBLIC_API, RepositoryName

PUBLIC_UPLOADS: Final = "https://uploads.github.com"
PUBLIC_DOWNLOADS: Final = (
    "https://release-assets.githubusercontent.com",
    "https://objects.githubusercontent.com",
)


class Access(Model):
    repository: RepositoryName
    api_url: str = PUBLIC_API
    """On GitHub Enterprise Server, `https://HOST/api/v3`."""
    upload_origin: str | None = None
    """Where assets are sent, if that is neither the API's origin nor github.com's own."""
    download_origins: tuple[str, ...] = ()
    """Where else a download may be redirected to. They get no credentials."""
    allow_loopback: bool = False
    """Whether a loopback address may be plain HTTP."""
    seconds: Seconds = 30
    """The ceiling on a request that carries no file."""

    token: Credential | None = None
    app_id: str | None = Field(default=None, coerce_numbers_to_str=True)
    """A GitHub App's id or client id. It needs `privateKey`."""
    private_key: SecretStr | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.app_id is None) != (self.private_key is None) or (self.token and self.app_id):
            raise ValueError("give either token, or both appId and privateKey")
        urls = [("apiUrl", self.api_url), ("uploadOrigin", self.upload_origin or self.api_url)]
        try:
            for name, url in (*urls, *(("downloadOrigins", one) for one in self.download_origins)):
                secure_url(url, name, self.allow_loopback)
        except Invalid as invalid:
            raise ValueError(invalid.message) from None
        return self

    @property
    def api(self) -> URL:
        return URL(self.api_url.strip().rstrip("/"))

    @property
    def trusted(self) -> set[str]:
        """The origins that credentials may go to."""
        uploads = self.upload_origin or (PUBLIC_UPLOADS if self._is_public else self.api)
        return {origin_of(self.api), origin_of(URL(uploads))}

    @property
    def downloads(self) -> list[URL]:
        return [URL(one) for one in (*self.download_origins, *PUBLIC_DOWNLOADS * self._is_public)]

    @property
    def _is_public(self) -> bool:
        return self.api == URL(PUBLIC_API)
