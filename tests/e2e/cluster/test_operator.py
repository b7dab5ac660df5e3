"""Living with the operator: composing Bundles, tending Connectors, and its hold on workloads."""

import asyncio
import json

import pytest

from memql.client import Client
from tests.e2e.cluster.site import CommandFailed, bundle, condition, resource, until
from tests.e2e.test_analysts import is_refused
from tests.harness import eventually

pytestmark = pytest.mark.timeout(900)

BOOK = "concept book {\n  title string\n}\n"
PSQL = """import os, sys
from memql.store.embedded import BINARIES
os.execv(BINARIES / "psql", sys.argv)"""
COUNT_BOOKS = "use library.concepts.{ book }\nquery book bookCount {\n  count\n}\n"


def concepts(body):
    return [concept["id"] for concept in body["status"]["concepts"]]


def health(shop, concept):
    domains = shop.get("connector/warehouse")["status"]["domains"]
    return next((domain for domain in domains if domain["conceptId"] == concept), {})


def test_an_idle_installation_writes_only_its_leases(shop):
    def versions():
        listed = shop.get("bundles,connectors,deployments,secrets,pods")["items"]
        return {
            (o["kind"], o["metadata"]["name"], o["metadata"]["resourceVersion"]) for o in listed
        }

    def renewed():
        return shop.lease("operator")["spec"]["renewTime"]

    def is_quiet_for_three_renewals():
        before = versions()
        for _ in range(3):
            last = renewed()
            until(lambda last=last: renewed() != last)
        assert versions() == before
        return True

    until(is_quiet_for_three_renewals)


async def test_a_bundle_follows_its_config_map_whichever_comes_first(shop, owner):
    shop.apply(resource("Bundle", "films", spec={"configMaps": ["films-source"]}))
    [refusal] = shop.settled("bundle/films", "Refused")["status"]["refusals"]
    assert refusal["code"] == "config_map_missing"

    source = {"film.memql": BOOK.replace("book", "film")}
    shop.apply(resource("ConfigMap", "films-source", data=source))
    assert concepts(shop.settled("bundle/films")) == ["v1:films:film"]
    await owner.put("v1:films:film", "one", {"title": "Kept"})

    shop.patch("configmap/films-source", data={"reel.memql": BOOK.replace("book", "reel")})
    until(lambda: "v1:films:reel" in concepts(shop.settled("bundle/films")))
    await owner.put("v1:films:reel", "one", {})

    async def is_served():
        return "v1:films:film" in [concept.id for concept in await owner.concepts()]

    async def is_gone():
        return not await is_served()

    shop.kubectl("delete", "bundle/films")
    await eventually(is_gone)
    shop.apply(resource("Bundle", "films", spec={"configMaps": ["films-source"]}))
    shop.settled("bundle/films")
    assert (await owner.get("v1:films:film", "one")).payload == {"title": "Kept"}


def test_kustomize_can_generate_a_bundles_config_map(shop, tmp_path):
    reference = {"kind": "ConfigMap", "fieldSpecs": [{"kind": "Bundle", "path": "spec/configMaps"}]}
    files = {
        "kustomization.yaml": {
            "resources": ["bundle.yaml"],
            "configMapGenerator": [{"name": "plays", "files": ["play.memql"]}],
            "configurations": ["names.yaml"],
        },
        "names.yaml": {"nameReference": [reference]},
        "bundle.yaml": resource("Bundle", "plays", spec={"configMaps": ["plays"]}),
    }
    for name, content in files.items():
        (tmp_path / name).write_text(json.dumps(content))
    (tmp_path / "play.memql").write_text(BOOK.replace("book", "play"))
    shop.kubectl("apply", "-k", tmp_path)
    assert concepts(shop.settled("bundle/plays")) == ["v1:plays:play"]


async def test_an_import_may_come_late_and_outlasts_its_deletion(shop, owner):
    shop.apply(bundle("reports", COUNT_BOOKS))
    shop.settled("bundle/reports", "Refused")
    shop.apply(bundle("library", BOOK))
    shop.settled("bundle/reports")

    shop.apply(bundle("library", BOOK.replace("book", "volume")))
    status = shop.settled("bundle/library", "Refused")["status"]
    assert status["refusals"][0]["code"] == "dependent_broken"
    shop.settled("bundle/reports")

    shop.kubectl("delete", "bundle/library")
    shop.settled("bundle/reports", "Refused")
    assert await owner.query("reports.bookCount") == {"count": 0}
    shop.kubectl("delete", "bundle/reports")


def test_a_second_claim_on_a_domain_waits_for_the_first_to_go(shop):
    shop.apply(bundle("poems", BOOK.replace("book", "poem")))
    shop.settled("bundle/poems")
    shop.apply(bundle("odes", BOOK.replace("book", "ode"), domain="poems"))
    [refusal] = shop.settled("bundle/odes", "Refused")["status"]["refusals"]
    assert refusal["code"] == "domain_claimed"
    assert concepts(shop.settled("bundle/poems")) == ["v1:poems:poem"]
    shop.kubectl("delete", "bundle/poems")
    assert concepts(shop.settled("bundle/odes")) == ["v1:poems:ode"]


def test_a_bundle_may_be_as_large_as_kubernetes_allows(shop):
    shop.apply(bundle("large", f"// {'padding ' * 12}\n" * 10_000 + BOOK.replace("book", "tome")))
    assert concepts(shop.settled("bundle/large")) == ["v1:large:tome"]
    shop.kubectl("delete", "bundle/large")


def test_a_schedule_brings_up_its_role_and_takes_it_away(shop):
    schedule = '@trigger(schedule="0 0 3 * * *", node="planner")\nautomation plan {\n  return 1\n}'
    shop.apply(bundle("plans", schedule))
    [shown] = shop.settled("bundle/plans")["status"]["schedules"]
    [planner] = shop.pods("planner")
    until(lambda: shop.holder(shown["lease"]) == planner["metadata"]["name"])
    shop.kubectl("delete", "bundle/plans")
    until(lambda: not shop.pods("planner"))


async def test_a_paused_connector_keeps_its_work_for_later(shop, owner, warehouse):
    shop.patch("connector/warehouse", spec={"paused": True})
    assert condition(shop.settled("connector/warehouse"), "Paused")["status"] == "True"
    await owner.mutation("shop.setPrice", productId="jug", cents=700)
    until(lambda: health(shop, "v1:shop:price").get("outboxDepth") == 1)
    assert await warehouse.prices("jug") == []

    shop.patch("connector/warehouse", spec={"paused": False})
    await eventually(lambda: warehouse.prices("jug"))
    until(lambda: health(shop, "v1:shop:price").get("outboxDepth") == 0)


async def test_an_annotation_asks_for_a_reconcile(shop, owner, warehouse):
    async def mirrored():
        return {product["id"] async for product in owner.rows_of("shop.products")}

    assert await warehouse.webhook("ghost", "Never stocked") == 202
    until(lambda: health(shop, "v1:shop:product").get("lastInboundAt"))
    assert "ghost" in await mirrored()
    shop.kubectl("annotate", "connector/warehouse", "memql.io/reconcile=1")
    until(lambda: health(shop, "v1:shop:product").get("driftCount"))
    assert "ghost" not in await mirrored()
    assert shop.get("connector/warehouse")["status"]["lastHandled"] == {"reconcile": "1"}


async def test_rotating_a_secret_drops_no_webhook(shop, warehouse):
    async def accepted(key):
        return await warehouse.webhook("kettle", "Stale kettle", key=key) == 202

    def rotate():
        shop.patch("secret/warehouse", stringData={"webhookSecret": "rotated"})

    [bff] = shop.pods("bff")
    rotating = asyncio.create_task(asyncio.to_thread(rotate))
    async with asyncio.timeout(30):  # left to itself, a kubelet takes over a minute
        while not await accepted("rotated"):
            assert await accepted("example-secret")
            await asyncio.sleep(0.1)
    await rotating
    assert await accepted("example-secret")
    shop.settled("connector/warehouse")
    assert [pod["metadata"]["uid"] for pod in shop.pods("bff")] == [bff["metadata"]["uid"]]


def test_a_connector_cannot_borrow_the_owners_key(shop):
    http = {"baseUrl": "http://warehouse:8099", "auth": {"bearer": "key"}}
    spec = {"type": "http", "http": http, "secretRef": {"name": "memql-owner"}}
    shop.apply(resource("Connector", "borrower", spec=spec))
    shop.settled("connector/borrower", "SecretReserved")
    assert "memql-owner" not in json.dumps(shop.get("deployment/memql-drain-borrower"))
    shop.kubectl("delete", "connector/borrower")


def test_workloads_are_put_back_but_may_be_restarted(shop):
    def spec():
        return shop.get("deployment/memql-agent")["spec"]

    rendered = spec()
    shop.kubectl("set", "env", "deployment/memql-agent", "ADDED=by-hand")
    until(lambda: spec() == rendered)
    shop.kubectl("delete", "deployment/memql-agent")
    until(lambda: spec() == rendered)

    shop.kubectl("rollout", "restart", "deployment/memql-agent")
    shop.kubectl("scale", "deployment/memql-agent", "--replicas=0")
    until(lambda: spec()["replicas"] == 1)
    assert "kubectl.kubernetes.io/restartedAt" in spec()["template"]["metadata"]["annotations"]
    shop.settled("bundle/shop")
    shop.assert_never_crashed()


async def test_a_declared_key_writes_what_an_analyst_then_reads_in_sql(shop):
    text, name = "k" * 32, {"name": "clerk"}
    shop.apply(
        bundle("archive", BOOK, views=["book"]),
        resource("ApiKey", "clerk", spec={"user": "clerk", "role": "writer", "secretRef": name}),
        resource("Secret", "clerk", stringData={"key": "short"}),
    )
    assert "under 32" in condition(shop.settled("apikey/clerk", "Refused"), "Ready")["message"]
    shop.apply(resource("Secret", "clerk", stringData={"key": text}))
    shop.settled("apikey/clerk")
    assert condition(shop.settled("bundle/archive"), "ViewsReady")["status"] == "True"

    def psql(statement):
        command = (
            "python",
            "-c",
            PSQL,
            "-XAt",
            shop.secret("memql-reader", "uri"),
            "-c",
            statement,
        )
        return shop.kubectl("exec", "deployment/memql-bff", "--", *command).strip()

    with shop.forwarded("memql-api", 8080) as url:
        async with Client(url, text) as clerk:
            await clerk.put("v1:archive:book", "a", {"title": "Emma"})
            assert psql('SELECT title, "createdBy" FROM archive.book') == "Emma|clerk"
            for statement in ("SELECT FROM memql.rows", "SELECT pg_advisory_lock(1)"):
                with pytest.raises(CommandFailed, match="permission denied"):
                    psql(statement)
            shop.kubectl("delete", "apikey/clerk", "bundle/archive")
            await eventually(lambda: is_refused(clerk))
