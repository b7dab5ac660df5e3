"""What the chart gives to Prometheus and Grafana, and a real Prometheus to give it to."""

import asyncio
import contextlib
import json
import os
import shutil
import subprocess
from dataclasses import dataclass

import aiohttp
import pytest
import yaml

from tests.harness import ROOT, eventually, free_port

EVERYTHING = {part: {"enabled": True} for part in ("podMonitor", "alerts", "dashboard")}

needs_tools = pytest.mark.skipif(
    not (all(map(shutil.which, ("prometheus", "promtool", "helm"))) or os.environ.get("CI")),
    reason="needs prometheus, promtool and helm",
)


def render(namespace, monitoring=EVERYTHING):
    """The chart's monitoring objects, by kind."""
    command = ("helm", "template", "memql", ROOT / "charts/memql", "-n", namespace, "--values=-")
    values = json.dumps({"monitoring": monitoring})
    done = subprocess.run(command, input=values, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    own = (part for part in done.stdout.split("\n---\n") if "templates/monitoring.yaml" in part)
    return {body["kind"]: body for body in map(yaml.safe_load, own)}


def alerts_of(rendered):
    groups = rendered["PrometheusRule"]["spec"]["groups"]
    return {rule["alert"]: rule for group in groups for rule in group["rules"]}


def dashboard_of(rendered):
    (text,) = rendered["ConfigMap"]["data"].values()
    return json.loads(text)


@dataclass
class Prometheus:
    http: aiohttp.ClientSession

    async def is_ready(self):
        with contextlib.suppress(aiohttp.ClientError):
            async with self.http.get("/-/ready") as response:
                return response.ok
        return False

    async def query(self, expression):
        """Each series' labels, with its value as `value`."""
        async with self.http.get("/api/v1/query", params={"query": expression}) as response:
            assert response.ok, await response.text()
            found = (await response.json())["data"]["result"]
        return [{**one["metric"], "value": float(one["value"][1])} for one in found]

    async def active_alerts(self):
        """Pending or firing."""
        return {alert["alertname"] for alert in await self.query("ALERTS")}


@contextlib.asynccontextmanager
async def scraping(directory, namespace, pods, rendered):
    """Scrapes `{pod: URL}` each second, with the labels that a PodMonitor would add."""
    targets = [
        {"targets": [url.removeprefix("http://")], "labels": {"namespace": namespace, "pod": pod}}
        for pod, url in pods.items()
    ]
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": ["rules.yaml"],
        "scrape_configs": [{"job_name": "memql", "static_configs": targets}],
    }
    (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
    (directory / "rules.yaml").write_text(yaml.safe_dump(rendered["PrometheusRule"]["spec"]))
    address = f"127.0.0.1:{free_port()}"
    process = await asyncio.create_subprocess_exec(
        "prometheus",
        f"--config.file={directory}/prometheus.yml",
        f"--storage.tsdb.path={directory}/series",
        f"--web.listen-address={address}",
        "--log.level=warn",
    )
    try:
        async with aiohttp.ClientSession(f"http://{address}") as http:
            prometheus = Prometheus(http)
            await eventually(prometheus.is_ready, timeout=60)
            yield prometheus
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()
