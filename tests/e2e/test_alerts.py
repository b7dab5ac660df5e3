"""The chart's rules: under `promtool`, and in a Prometheus that scrapes a real engine."""

import math
import re
import subprocess
from dataclasses import dataclass

import pytest
import yaml

from tests.harness import ROOT, SHOP, eventually
from tests.servers.prometheus import alerts_of, dashboard_of, needs_tools, render, scraping

pytestmark = needs_tools

CONNECTOR = {"connector": "crm"}
DOMAIN = {**CONNECTOR, "concept": "v1:shop:price"}
OTHER_DOMAIN = {**CONNECTOR, "concept": "v1:shop:product"}
BUNDLE = {"kind": "Bundle", "name": "shop"}
NIGHTLY = {"name": "shop.nightly"}
FAILED = {**NIGHTLY, "status": "failed"}
API = {"route": "/v1/query/{name}"}
CHECKS = {"pipeline": "checks"}
HOURS = 5


def series(name, values, labels=(), pods=("bff-a", "bff-b")):
    """`values` is a constant, or promtool's notation with a sample each minute."""
    values = values if isinstance(values, str) else f"{values}+0x{HOURS * 60}"
    return [(name, {**dict(labels), "pod": pod}, values) for pod in pods]


DATABASE = series("database_up", 1)
OPERATOR = [
    *series("operator_reconciled_timestamp_seconds", f"0+60x{HOURS * 60}", pods=["leader"]),
    *series("operator_reconciled_timestamp_seconds", 0, pods=["standby"]),
]
PAUSED = series("sync_paused", 1, DOMAIN)
FAILING = series("sync_failing", 1, DOMAIN)
SCHEDULED = series("schedule_overdue_seconds", 0, NIGHTLY)


@dataclass
class Case:
    """At `minute`, `alert` fires once and no other does."""

    alert: str | None
    given: list
    about: dict | None = None
    minute: int = 45
    beside: tuple = (*DATABASE, *OPERATOR)


CASES = {
    "all is well": Case(None, []),
    "no bff is scraped": Case("Silent", [], beside=OPERATOR),
    "no bff reaches the database": Case("DatabaseDown", series("database_up", 0), beside=OPERATOR),
    "one bff misses the database": Case(None, series("database_up", 0, pods=["bff-c"])),
    "an engine has no program": Case(
        "EngineNotReady", series("engine_ready", 0, pods=["agent"]), {"pod": "agent"}
    ),
    "a tenth of calls fail": Case(
        "RequestsFailing",
        series("http_requests_total", "0+90x60", {**API, "status": "200"})
        + series("http_requests_total", "0+10x60", {**API, "status": "503"}),
    ),
    "only probes fail": Case(
        None, series("http_requests_total", "0+60x60", {"route": "/readyz", "status": "503"})
    ),
    "a transaction stays open": Case(
        "LongTransaction", series("oldest_transaction_seconds", "0+60x60")
    ),
    "the operator is gone": Case("OperatorStalled", [], beside=DATABASE),
    "no operator leads": Case("OperatorStalled", OPERATOR[1:], beside=DATABASE),
    "a Bundle is refused": Case(
        "ResourceRefused",
        series("resource_ready", 0, {**BUNDLE, "reason": "Refused"}, ["leader"]),
        BUNDLE,
    ),
    "a Bundle is unready for one reason, then another": Case(
        "ResourceNotReady",
        series("resource_ready", "0+0x9 stale", {**BUNDLE, "reason": "Progressing"}, ["leader"])
        + series("resource_ready", "_x10 0+0x9", {**BUNDLE, "reason": "PodsFailing"}, ["leader"]),
        BUNDLE,
        minute=16,
    ),
    "a drain is gone": Case("DrainDown", series("connector_drain_up", 0, CONNECTOR), CONNECTOR),
    "a drain hands over": Case(
        None, series("connector_drain_up", "1+0x43 0 0", CONNECTOR), minute=45
    ),
    "a connector is unbound": Case(
        "ConnectorUnbound", series("connector_bound", 0, CONNECTOR) + FAILING, CONNECTOR
    ),
    "a backlog ages while bff is replaced": Case(
        "OutboxStalled",
        series("outbox_lag_seconds", "600+60x3 stale", DOMAIN, ["old"])
        + series("outbox_lag_seconds", "_x4 840+60x9", DOMAIN, ["new"])
        + series("sync_paused", 1, OTHER_DOMAIN),
        DOMAIN,
        minute=6,
    ),
    "a deep outbox keeps up": Case(
        None, series("outbox_entries", 100_000, DOMAIN) + series("outbox_lag_seconds", 20, DOMAIN)
    ),
    "paused work waits": Case(
        None,
        PAUSED
        + FAILING
        + series("outbox_lag_seconds", 9999, DOMAIN)
        + series("inbound_lag_seconds", 9999, CONNECTOR)
        + series("mirror_age_seconds", 9999, DOMAIN)
        + series("mirror_interval_seconds", 60, DOMAIN),
    ),
    "a pause is forgotten": Case("SyncPaused", PAUSED, DOMAIN, minute=241),
    "entries are dead": Case(
        "OutboxDead", series("outbox_dead_entries", 3, DOMAIN) + FAILING, DOMAIN
    ),
    "entries are parked": Case(
        "OutboxParked", series("outbox_parked_entries", 3, DOMAIN) + FAILING, DOMAIN
    ),
    "a mirror misses its listings": Case(
        "MirrorStale",
        series("mirror_age_seconds", "0+60x60", DOMAIN)
        + series("mirror_interval_seconds", 600, DOMAIN),
        DOMAIN,
    ),
    "a mirror is listed daily": Case(
        None,
        series("mirror_age_seconds", 90_000, DOMAIN)
        + series("mirror_interval_seconds", 86_400, DOMAIN),
    ),
    "records are set aside": Case(
        "MirrorSetAside", series("mirror_set_aside_records", 2, DOMAIN) + FAILING, DOMAIN
    ),
    "webhooks wait while another domain is paused": Case(
        "WebhooksStalled",
        series("inbound_lag_seconds", 400, CONNECTOR)
        + PAUSED
        + series("sync_paused", 0, OTHER_DOMAIN),
        CONNECTOR,
    ),
    "more webhooks die": Case(
        "WebhooksDead",
        series("inbound_dead_requests", "5+0x9 7+0x60", CONNECTOR),
        CONNECTOR,
    ),
    "webhooks died long ago": Case(
        None, series("inbound_dead_requests", "5+0x9 7+0x90", CONNECTOR), minute=80
    ),
    "rows drift": Case("Drift", series("sync_drifted_rows", 4, DOMAIN), DOMAIN),
    "an error stands": Case("SyncFailing", FAILING, DOMAIN),
    "a schedule is overdue": Case(
        "ScheduleNotFiring", series("schedule_overdue_seconds", 90, NIGHTLY), NIGHTLY
    ),
    "a schedule fails for the first time": Case(
        "ScheduleFailing",
        series("runs_total", "_x40 1+0x9", FAILED) + SCHEDULED,
        NIGHTLY,
    ),
    "a schedule fails again": Case(
        "ScheduleFailing", series("runs_total", "1+0x40 2+0x9", FAILED) + SCHEDULED, NIGHTLY
    ),
    "a schedule failed long ago": Case(None, series("runs_total", 1, FAILED) + SCHEDULED),
    "a caller's own run fails": Case(None, series("runs_total", "0+1x60", FAILED)),
    "events wait": Case("EventsStalled", series("event_lag_seconds", 600)),
    "no agent takes up a pipeline's run": Case(
        "PipelineStalled",
        series("pipeline_oldest_run_seconds", "0+60x60", {**CHECKS, "phase": "queued"}),
        CHECKS,
    ),
    "a pipeline's run is long": Case(
        None, series("pipeline_oldest_run_seconds", "0+60x60", {**CHECKS, "phase": "in_progress"})
    ),
    "an effect is uncertain": Case("EffectUncertain", series("effects_uncertain", 1)),
    "a quota fills": Case("ArtifactsNearlyFull", series("artifact_quota_used_ratio", 0.95)),
    "a volume fills": Case("ArtifactsNearlyFull", series("artifact_volume_used_ratio", 0.95)),
}


@pytest.fixture(scope="module")
def rendered():
    return render("data")


def selector(name, labels):
    return name + "{" + ",".join(f'{key}="{value}"' for key, value in labels.items()) + "}"


def inputs(namespace, given):
    return [
        {"series": selector(f"memql_{name}", {**labels, "namespace": namespace}), "values": values}
        for name, labels, values in given
    ]


def promtool_test(input_series, minute, firing):
    samples = [{"labels": selector("", labels), "value": 1} for labels in firing]
    expression = 'sum without (alertstate, severity) (ALERTS{alertstate="firing"})'
    check = {"expr": expression, "eval_time": f"{minute}m", "exp_samples": samples}
    return {"interval": "1m", "input_series": input_series, "promql_expr_test": [check]}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_trouble_raises_its_own_alert_once_and_only_in_its_own_namespace(rendered, tmp_path, case):
    trouble, health = [*case.given, *case.beside], [*DATABASE, *OPERATOR]
    alert = {"alertname": f"Memql{case.alert}", "namespace": "data", **(case.about or {})}
    here = inputs("data", trouble) + inputs("other", health)
    elsewhere = inputs("data", health) + inputs("other", trouble)
    tests = [
        promtool_test(here, case.minute, [alert] if case.alert else []),
        promtool_test(elsewhere, case.minute, []),
    ]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rendered["PrometheusRule"]["spec"]))
    (tmp_path / "test.yaml").write_text(yaml.dump({"rule_files": ["rules.yaml"], "tests": tests}))
    command = ("promtool", "test", "rules", tmp_path / "test.yaml")
    done = subprocess.run(command, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_summary_uses_only_labels_that_its_alert_has(rendered):
    alerts = alerts_of(rendered)
    for case in CASES.values():
        if case.alert:
            summary = alerts[f"Memql{case.alert}"]["annotations"]["summary"]
            used = set(re.findall(r"\$labels\.(\w+)", summary))
            assert used == set(case.about or ()), summary


def test_every_alert_has_a_case_and_a_runbook(rendered):
    alerts = alerts_of(rendered)
    assert {f"Memql{case.alert}" for case in CASES.values() if case.alert} == alerts.keys()
    runbooks = (ROOT / "docs/operations/runbooks.md").read_text()
    headings = re.findall(r"^### (\w+)$", runbooks, re.MULTILINE)
    links = [rule["annotations"]["runbook_url"] for rule in alerts.values()]
    assert links == [f"docs/operations/runbooks.md#{heading.lower()}" for heading in headings]


def test_nothing_is_rendered_unless_asked_for():
    assert render("data", {}) == {}


def test_alerts_can_be_left_out_by_name(rendered):
    def without(name):
        return render("data", {"alerts": {"enabled": True, "without": [name]}})

    assert alerts_of(rendered).keys() - alerts_of(without("MemqlDrift")).keys() == {"MemqlDrift"}
    with pytest.raises(AssertionError, match="MemqlDraft, which is no alert"):
        without("MemqlDraft")


def test_each_installation_has_a_dashboard_of_its_own(rendered):
    ours, theirs = dashboard_of(rendered), dashboard_of(render("other"))
    assert ours["uid"] != theirs["uid"]
    variables = {variable["name"]: variable["query"] for variable in ours["templating"]["list"]}
    assert variables == {"datasource": "prometheus", "namespace": "data"}
    queries = [target["expr"] for panel in ours["panels"] for target in panel.get("targets", ())]
    scopes = re.findall(r"\b(?:memql|process)_\w+(.[^,}]*)", " ".join(queries))
    assert set(scopes) == {'{namespace="$namespace"'}


async def test_prometheus_notices_an_unbound_connector_and_then_a_silent_engine(
    rendered, spawn, tmp_path
):
    _, connector = yaml.safe_load_all((SHOP / "warehouse.yaml").read_text())
    (tmp_path / "connector.yaml").write_text(yaml.safe_dump(connector))
    dev = await spawn("dev", SHOP / "shop", tmp_path / "connector.yaml")
    await dev.client.mutation("shop.setPrice", productId="kettle", cents=1200)

    async with scraping(tmp_path, "data", {"dev": dev.url}, rendered) as prometheus:

        async def raises(*alerts):
            # There is no operator here.
            assert await prometheus.active_alerts() - {"MemqlOperatorStalled"} == set(alerts)
            return True

        await eventually(lambda: raises("MemqlConnectorUnbound"), timeout=60)
        (backlog,) = await eventually(lambda: prometheus.query("memql_outbox_entries"))
        assert (backlog["connector"], backlog["value"]) == ("warehouse", 1)
        await dev.stop()
        await eventually(lambda: raises("MemqlSilent"), timeout=60)


async def test_the_panels_of_pipelines_show_their_runs(rendered, spawn, tmp_path):
    dev = await spawn("dev", ROOT / "examples" / "pipeline")
    panels = [
        target["expr"].replace("$namespace", "data")
        for panel in dashboard_of(rendered)["panels"]
        for target in panel.get("targets", ())
        if "memql_pipeline_" in target["expr"]
    ]
    async with scraping(tmp_path, "data", {"dev": dev.url}, rendered) as prometheus:

        async def shows(query):
            found = await prometheus.query(query)
            return any(s["pipeline"] == "careful" and math.isfinite(s["value"]) for s in found)

        await eventually(lambda: prometheus.query("memql_pipeline_runs_total"), timeout=60)
        await dev.cli("pipeline", "run", "careful")
        assert len(panels) == 6
        for query in panels:
            await eventually(lambda query=query: shows(query), timeout=20)
