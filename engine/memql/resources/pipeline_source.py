"""What a Pipeline reaches outside: its repository, and the channels that it notifies."""

import re
from typing import Annotated, Final, Literal

from pydantic import Field, field_validator

from memql.resources.base import Model, ObjectName, SecretKey
from memql.resources.connector import SecretRef

Ref = Annotated[str, Field(pattern=r"^[^\x00-\x20\x7f~^:?*\[\\]+$", max_length=255)]
"""A branch or a tag."""

_URL: Final = re.compile(
    r"(https?|git|file)://[^\s@?]+|ssh://(\w[\w.-]*@)?\w[^\s@?]*|\w[\w.-]*@\w[\w.-]*:[^\s@]+"
)


class GitHub(Model):
    repository: str = Field(pattern=r"^[\w.-]+/[\w.-]+$", max_length=200)
    """As `owner/name`."""
    api_url: str = Field(default="https://api.github.com", pattern=r"^https?://[^\s@]+$")


class Source(Model):
    url: str = Field(max_length=2000)
    """The git repository."""
    branch: Ref | None = None
    """The branch whose pushes run. By default, the repository's own default."""
    path: str = Field(default="memql-package.yaml", min_length=1, max_length=1000)
    """The file whose `pipeline` block is the manifest, unless this resource has one."""
    secret_ref: SecretRef | None = None
    """Holds `token`, `username` and `password`, `appId` and `privateKey`, or `sshKey` and
    `knownHosts`; and for webhooks, `webhookSecret`."""
    poll: bool = True
    """Looks for new commits every minute, and opens a run for each."""
    github: GitHub | None = None
    """For pull requests, webhooks and check runs. A github.com URL needs none."""

    @field_validator("url")
    @classmethod
    def _is_a_git_url(cls, url: str) -> str:
        if not (_URL.fullmatch(url) and url.isprintable()):
            raise ValueError(
                "use a URL such as https://example.org/shop.git or git@example.org:shop.git, "
                "and keep credentials in the Secret that secretRef names"
            )
        return url


class ChannelUrl(Model):
    name: ObjectName
    key: SecretKey = "url"
    """Which of the Secret's values. By default `url`."""


class Channel(Model):
    secret_ref: ChannelUrl
    """Holds the URL that a notification is posted to."""
    format: Literal["slack", "discord", "json"] = "slack"
