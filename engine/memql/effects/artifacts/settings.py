"""Where artifacts' bytes are kept, and how many each owner may keep."""

from pathlib import Path
from typing import Self

from pydantic import ByteSize, Field, HttpUrl, SecretStr, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict


class ArtifactSettings(BaseSettings):
    """A bucket is used before a volume's server, and that before a directory."""

    model_config = SettingsConfigDict(env_prefix="MEMQL_ARTIFACT_", env_ignore_empty=True)

    quota: ByteSize = ByteSize(10 << 30)
    """For each owner."""

    s3_url: str | None = Field(default=None, pattern=r"^s3://[^/]+(/.*)?$")
    s3_endpoint: HttpUrl | None = None
    s3_region: str = "us-east-1"
    s3_access_key_id: SecretStr | None = None
    s3_secret_access_key: SecretStr | None = None

    volume_url: HttpUrl | None = None
    volume_key: SecretStr | None = None

    directory: Path | None = None

    @model_validator(mode="after")
    def _has_credentials(self) -> Self:
        if self.s3_url and not (self.s3_access_key_id and self.s3_secret_access_key):
            raise ValueError(
                "MEMQL_ARTIFACT_S3_URL needs MEMQL_ARTIFACT_S3_ACCESS_KEY_ID "
                "and MEMQL_ARTIFACT_S3_SECRET_ACCESS_KEY"
            )
        if self.volume_url and not self.volume_key:
            raise ValueError("MEMQL_ARTIFACT_VOLUME_URL needs MEMQL_ARTIFACT_VOLUME_KEY")
        return self
