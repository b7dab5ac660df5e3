"""What a Pipeline reaches outside: its repository, and the channels that it notifies."""

import re
from typing import Annotated, Final, Literal

from pydantic import AfterValidator, Field

from memql.resources.base import Model, ObjectName, SecretKey
from memql.resources.connector import SecretRef

REF_CHARACTER: Final = r"[^\x00-\x20\x7f~^:?*\[\\]"
Ref = Annotated[str, Field(pattern=f"^{REF_CHARACTER}+$", max_length=255)]
"""A branch or a tag."""
RepositoryName = Annotated[str, Field(pattern=r"^[-\w]+/\.*[-\w][-.\w]*$", max_length=140)]
"""On GitHub, as `owner/name`."""

PUBLIC_API: Final = "https://api.github.com"
_HOST: Final = r"(\w[-.\w]*|\[[0-9a-fA-F:]+\])"
_USER: Final = r"\w[-.\w]*@"
_GIT_URL: Final = re.compile(
    rf"(https?://|git://|ssh://({_USER})?){_HOST}(:\d+)?/[^\s?#]*"
    rf"|{_USER}{_HOST}:[^-:\s][^\s@]*"
    r"|file:///.+",
    re.ASCII,
)
_PUBLIC_URL: Final = re.compile(
    r"(?:https://github\.com/|ssh://git@github\.com/|git@github\.com:)"
    r"([-\w]{1,39}/\.?[-\w][-.\w]{0,98}?)(?:\.git)?/?",
    re.ASCII | re.IGNORECASE,
)


def checked_git_url(url: str) -> str:
    """No part of it can be taken for an option, or name a program for git to run."""
    if not (_GIT_URL.fullmatch(url) and url.isprintable()):
        raise ValueError(
            "use a URL such as https://example.org/shop.git or git@example.org:shop.git, "
            "and keep credentials in the Secret that secretRef names"
        )
    return url


class GitHub(Model):
    repository: RepositoryName
    """As `owner/name`."""
    api_url: str = Field(default=PUBLIC_API, pattern=r"^https?://[^\s@]+$")
    """On GitHub Enterprise Server, `https://HOST/api/v3`."""


class Source(Model):
    url: Annotated[str, Field(max_length=2000), AfterValidator(checked_git_url)]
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

    @property
    def on_github(self) -> GitHub | None:
        public = _PUBLIC_URL.fullmatch(self.url)
        return self.github or (GitHub(repository=public[1]) if public else None)


class ChannelUrl(Model):
    name: ObjectName
    key: SecretKey = "url"
    """Which of the Secret's values. By default `url`."""


class Channel(Model):
    secret_ref: ChannelUrl
    """Holds the URL that a notification is posted to."""
    format: Literal["slack", "discord", "json"] = "slack"
