"""A real Prometheus scrapes the pods that the PodMonitor selects, and answers the dashboard."""

import contextlib
import json
import math
import re

import pytest

from tests.e2e.cluster.site import bundle, resource
from tests.harness import eventually
from tests.servers.prometheus import alerts_of, dashboard_of, needs_tools, render, scraping

pytestmark = [needs_tools, pytest.mark.timeout(900)]


def selected(shop, monitor):
    selector = monitor["spec"]["selector"]
    terms = [f"{key}={value}" for key, value in selector["matchLabels"].items()]
    for term in selector["matchExpressions"]:
        terms.append(f"{term['key']} {term['operator'].lower()} ({','.join(term['values'])})")
    pods = (pod["metadata"] for pod in shop.get("pods", "-l", ",".join(terms))["items"])
    return {pod["labels"]["memql.io/role"]: pod for pod in pods if "deletionTimestamp" not in pod}


@pytest.fixture
def rendered(shop):
    return render(shop.namespace)


@pytest.fixture
def pods(shop, rendered):
    """A local URL for the port that the PodMonitor names, on each role's pod."""
    monitor = rendered["PodMonitor"]
    ports = [{"port": 80, "targetPort": monitor["spec"]["podMetricsEndpoints"][0]["port"]}]
    with contextlib.ExitStack() as stack:
        urls = {}
        for role, pod in selected(shop, monitor).items():
            shop.apply(resource("Service", role, spec={"selector": pod["labels"], "ports": ports}))
            urls[role] = stack.enter_context(shop.forwarded(role, 80))
        yield urls


async def test_every_panel_and_alert_has_data_and_a_refused_bundle_raises_its_alert(
    shop, owner, rendered, pods, tmp_path
):
    assert pods.keys() == {"operator", "bff", "drain", "agent"}
    panels = [
        target["expr"].replace("$namespace", shop.namespace).replace("$__rate_interval", "1m")
        for panel in dashboard_of(rendered)["panels"]
        for target in panel.get("targets", ())
    ]
    rules = " ".join(rule["expr"] for rule in alerts_of(rendered).values())
    await owner.mutation("shop.setPrice", productId="kettle", cents=1200)

    async with scraping(tmp_path, shop.namespace, pods, rendered) as prometheus:

        async def has_data(query):
            found = await prometheus.query(query)
            assert any(math.isfinite(series["value"]) for series in found), query
            return True

        async def raises(*alerts):
            assert await prometheus.active_alerts() == set(alerts)
            return True

        for query in (*panels, *sorted(set(re.findall(r"memql_\w+", rules)))):
            if not re.search("memql_(pipeline|artifact)_", query):  # the shop has neither
                await eventually(lambda query=query: has_data(query), timeout=90)
        await eventually(raises, timeout=90)

        shop.apply(bundle("broken", "concept {"))
        await eventually(lambda: raises("MemqlResourceRefused"), timeout=90)
        shop.kubectl("delete", "bundle/broken")
        await eventually(raises, timeout=90)


@pytest.mark.parametrize("role", ["operator", "bff", "drain"])
def test_pods_log_json_lines(shop, role):
    lines = shop.kubectl("logs", "-l", f"memql.io/role={role}", "--tail=-1").splitlines()
    assert lines
    for line in lines:
        assert json.loads(line).keys() >= {"time", "level", "logger", "message"}
