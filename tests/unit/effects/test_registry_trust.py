"""A registry whose certificate comes from a private authority."""

import ssl
import subprocess

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from pydantic import ValidationError

from memql.effects.oci.repository import Repository
from memql.effects.oci.settings import Registry
from memql.errors import Unavailable


def certify(home, name, address="127.0.0.1"):
    certificate, key = home / f"{name}.crt", home / f"{name}.key"
    request = (
        f"req -x509 -newkey ed25519 -nodes -subj /CN={name} -addext subjectAltName=IP:{address}"
    )
    command = ("openssl", *request.split(), "-out", certificate, "-keyout", key)
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


async def log_in(served, trusted):
    async def welcome(_):
        return web.Response()

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(*served)
    await (server := RawTestServer(welcome)).start_server(ssl=context)
    try:
        settings = {"url": str(server.make_url("/")), "caCertificate": trusted}
        await Repository(Registry.model_validate(settings), "team/app").log_in()
    finally:
        await server.close()


async def test_a_private_authority_is_trusted_only_where_it_is_named(tmp_path):
    ours, other = certify(tmp_path, "ours"), certify(tmp_path, "other")
    await log_in(ours, ours[0].read_text())

    for trusted in (None, other[0].read_text()):
        with pytest.raises(Unavailable, match="CERTIFICATE_VERIFY_FAILED"):
            await log_in(ours, trusted)


async def test_the_name_in_its_certificate_is_still_checked(tmp_path):
    misnamed = certify(tmp_path, "ours", "127.0.0.2")
    with pytest.raises(Unavailable, match="mismatch"):
        await log_in(misnamed, misnamed[0].read_text())


@pytest.mark.parametrize("text", ["/etc/ssl/ca.crt", "é", ""])
def test_text_that_is_no_certificate_is_refused(text):
    with pytest.raises(ValidationError, match="BEGIN CERTIFICATE"):
        Registry.model_validate({"url": "https://registry.example", "caCertificate": text})
