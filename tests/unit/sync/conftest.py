import pytest

from tests.unit.sync.support import ITEM, MIRROR, ORIGIN, SECRET, SPEC, Acme, Site

QUICK = {"POLL_SECONDS": 0.05, "BACKOFF_BASE_SECONDS": 0.01}


@pytest.fixture
def acme(monkeypatch):
    acme = Acme()
    for module in ("engine", "secrets"):
        monkeypatch.setattr(f"memql.runtime.{module}.connector_type", lambda _: acme)
    monkeypatch.setattr("memql.sync.service.SECRET_POLL_SECONDS", 0.02)
    return acme


@pytest.fixture
def launch(acme, start, monkeypatch):
    """`await launch(ENABLED=False)` gives a `Site`. Options in capitals are MEMQL_SYNC_*."""

    async def launch(
        source=MIRROR + ORIGIN, *, spec=SPEC, secret=SECRET, backfilled=True, **options
    ):
        for name, value in (QUICK | options).items():
            if name.isupper():
                monkeypatch.setenv(f"MEMQL_SYNC_{name}", str(value))
        options = {name: value for name, value in options.items() if not name.isupper()}
        secrets = {"acme": dict(secret)}
        site = Site(await start(source, connectors={"acme": spec}, secrets=secrets, **options))
        if backfilled and MIRROR in (source or ""):
            await site.health(ITEM, backfill_status="complete")
        return site

    return launch


@pytest.fixture
async def site(launch):
    return await launch()
