"""The Helm release that a process belongs to, where it runs in a cluster."""

import functools
from collections.abc import Callable

from pydantic import BaseModel
from pydantic_settings import BaseSettings, SettingsConfigDict

from memql.coordination.leases import Mirror
from memql.settings import read_settings


class Release(BaseModel):
    name: str
    namespace: str
    labels: dict[str, str]
    owner: dict[str, str]
    """A reference to an object of the chart's, so that an uninstall takes along what we made."""


class ReleaseSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MEMQL_", env_ignore_empty=True)

    release: Release | None = None
    """Set by the operator."""


def lease_mirror() -> Callable[[str, str], Mirror]:
    release = read_settings(ReleaseSettings).release
    if release is None:
        return Mirror
    from memql.coordination.kubernetes import LeaseMirror  # 18 MB that only a pod has a use for

    return functools.partial(LeaseMirror, release)
