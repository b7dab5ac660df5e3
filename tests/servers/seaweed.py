"""A real S3-compatible server."""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import time
import urllib.request
from dataclasses import dataclass

import pytest
from obstore.exceptions import BaseError
from obstore.store import S3Store

from tests.harness import free_port

ACCESS_KEY, SECRET_KEY, BUCKET = "memql-access", "memql-secret", "builds"


@dataclass
class Bucket:
    endpoint: str
    filer: str
    prefix: str = ""

    def settings(self, endpoint=None):
        return {
            "MEMQL_ARTIFACT_S3_URL": f"s3://{BUCKET}/{self.prefix}",
            "MEMQL_ARTIFACT_S3_ENDPOINT": endpoint or self.endpoint,
            "MEMQL_ARTIFACT_S3_ACCESS_KEY_ID": ACCESS_KEY,
            "MEMQL_ARTIFACT_S3_SECRET_ACCESS_KEY": SECRET_KEY,
        }

    @property
    def store(self):
        keys = {"access_key_id": ACCESS_KEY, "secret_access_key": SECRET_KEY}
        options = {"client_options": {"allow_http": True}, "retry_config": {"max_retries": 0}}
        return S3Store(BUCKET, prefix=self.prefix, endpoint=self.endpoint, **keys, **options)

    def keys(self):
        return [found["path"] for found in self.store.list().collect()]

    def unfinished_uploads(self):
        url = f"{self.filer}/buckets/{BUCKET}/.uploads/"
        with urllib.request.urlopen(
            urllib.request.Request(url, headers={"Accept": "application/json"})
        ) as got:
            return json.load(got)["Entries"] or []

    def with_new_prefix(self):
        return Bucket(self.endpoint, self.filer, f"test/{secrets.token_hex(4)}")


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory):
    if not (shutil.which("weed") or os.environ.get("CI")):
        pytest.skip("needs SeaweedFS")
    home = tmp_path_factory.mktemp("seaweed")
    credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identity = {"name": "memql", "credentials": credentials, "actions": ["Admin"]}
    (home / "s3.json").write_text(json.dumps({"identities": [identity]}))
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.{kind}": free_port() for part in parts for kind in ("port", "port.grpc")}
    command = (
        *("weed", "server", "-s3", "-s3.config=s3.json", "-dir=.", "-s3.port.iceberg=0"),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-volume.max=32"),
        *(f"-{name}={port}" for name, port in ports.items()),
    )
    bucket = Bucket(*(f"http://127.0.0.1:{ports[name]}" for name in ("s3.port", "filer.port")))
    with (
        (home / "log").open("wb") as log,
        subprocess.Popen(command, cwd=home, stdout=log, stderr=log) as server,
    ):
        try:
            while not _takes_objects(bucket):
                assert server.poll() is None, (home / "log").read_text()
                time.sleep(0.1)
            yield bucket
        finally:
            server.kill()
    shutil.rmtree(home)


def _takes_objects(bucket):
    """The first object makes the bucket."""
    with contextlib.suppress(BaseError, OSError):
        return bucket.with_new_prefix().store.put("probe", b"probe")
    return False
