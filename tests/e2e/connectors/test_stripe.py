"""examples/stripe, which is YAML and .memql alone, against localstripe."""

import contextlib

import aiohttp
import pytest

from tests.e2e.connectors.isolated_stripe import HOOK_URL, localstripe
from tests.harness import ROOT, eventually, free_port

EXAMPLE = ROOT / "examples" / "stripe"


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
async def stripe(tmp_path_factory, port):
    async with (
        localstripe(tmp_path_factory.mktemp("stripe"), port) as url,
        aiohttp.ClientSession(url, headers={"Authorization": "Bearer sk_test_example"}) as session,
    ):

        async def call(method, path, **body):
            async with session.request(method, path, json=body or None) as response:
                assert response.status in (200, 404), await response.text()
                return await response.json(content_type=None) if response.ok else None

        async def is_up():
            with contextlib.suppress(aiohttp.ClientError):
                return await call("GET", "/v1/customers")

        await eventually(is_up)
        call.url = url
        yield call


@pytest.fixture
def run_example(stripe, spawn, tmp_path, port):
    connector = tmp_path / "stripe.yaml"
    written = (EXAMPLE / "stripe.yaml").read_text()
    connector.write_text(written.replace("http://127.0.0.1:8420", stripe.url))
    return lambda: spawn("dev", EXAMPLE / "billing", connector, port=port)


async def test_customers_arrive_by_backfill_by_webhook_and_by_reconcile(stripe, run_example):
    async def mirrored():
        rows = await engine.client.query("billing.customers")
        return {row["id"]: row["payload"] for row in rows}

    async def names_agree():
        customers = (await stripe("GET", "/v1/customers?limit=100"))["data"]
        mirror = {key: payload.get("name") for key, payload in (await mirrored()).items()}
        assert mirror == {customer["id"]: customer["name"] for customer in customers}
        return True

    address = {"city": "Oslo", "country": "NO", "line1": "Storgata 1"}
    ids = [
        (await stripe("POST", "/v1/customers", name=f"Customer {n}", address=address))["id"]
        for n in range(60)
    ]
    engine = await run_example()
    await eventually(names_agree)
    first = (await mirrored())[ids[0]]
    assert first.keys() == {"name", "signedUp", "location"}
    assert first["location"] == {"city": "Oslo", "country": "NO"}

    hook = {"url": f"{HOOK_URL}/inbound/stripe", "secret": "whsec_example"}
    await stripe("POST", "/_config/webhooks/memql", **hook)
    await stripe("POST", "/v1/customers", name="Newcomer")
    await stripe("POST", f"/v1/customers/{ids[1]}", name=None)
    await stripe("DELETE", f"/v1/customers/{ids[2]}")
    for n in range(30):
        await stripe("POST", f"/v1/customers/{ids[3]}", name=f"Rename {n}")
    await eventually(names_agree)

    await stripe("POST", "/_config/webhooks/memql", **hook | {"secret": "whsec_wrong"})
    await stripe("POST", f"/v1/customers/{ids[4]}", name="Unannounced")
    await stripe("DELETE", f"/v1/customers/{ids[5]}")
    assert (await engine.cli("sync", "reconcile", "stripe")).code == 0
    await names_agree()
    assert "sk_test_example" not in engine.log.read_text()


async def test_plans_are_created_updated_restored_and_retired(stripe, run_example):
    async def mutate(name, /, **arguments):
        await engine.client.mutation(f"billing.{name}", planId="pro", **arguments)

    async def becomes(expected):
        async def check():
            plan = await stripe("GET", "/v1/plans/pro")
            assert (plan and (plan["nickname"], plan["amount"])) == expected
            return True

        await eventually(check)

    engine = await run_example()
    await mutate("addPlan", name="Pro & more", cents=4900)
    await becomes(("Pro & more", 4900))
    await mutate("renamePlan", name="Pro")
    await becomes(("Pro", 4900))

    await stripe("DELETE", "/v1/plans/pro")
    await mutate("renamePlan", name="Restored")
    await becomes(("Restored", 4900))

    await stripe("POST", "/v1/plans/pro", nickname="Edited at Stripe")
    assert (await engine.cli("sync", "reconcile", "stripe")).code == 0
    await becomes(("Restored", 4900))

    await mutate("withdrawPlan")
    await becomes(None)


async def test_a_plan_that_stripe_already_has_is_updated(stripe, run_example):
    existing = {"currency": "eur", "interval": "month", "product": {"name": "Old"}}
    await stripe("POST", "/v1/plans", id="pro", nickname="Old", amount=4900, **existing)
    engine = await run_example()

    await engine.client.mutation("billing.addPlan", planId="pro", name="New", cents=4900)

    async def renamed():
        return [plan["nickname"] for plan in (await stripe("GET", "/v1/plans"))["data"]] == ["New"]

    await eventually(renamed)
