import subprocess
import sys
from datetime import timedelta

import pytest
from pydantic import ValidationError

from memql.connectors.registry import connector_type
from memql.resources.base import field_problems
from memql.resources.connector import ConnectorSpec
from tests.harness import ROOT, memql
from tests.unit.connectors.support import ITEM, MIRROR, ORIGIN, concepts_of, http_spec


def http(domain=None, **settings):
    return http_spec(settings.pop("url", "http://127.0.0.1"), domain or {}, **settings)


def postgres(**domain):
    return {
        "type": "postgres",
        "postgres": {"domains": [{"concept": ITEM, "table": "t", **domain}]},
    }


UPDATE = {"update": {"path": "/{id}"}}
PICKS_IDS = {"create": {"path": "/", "remoteId": "id"}, **UPDATE}


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        (http(url="example.com"), "http.baseUrl: expected a URL"),
        (http(url="https://me:hunter2@example.com"), "must not hold credentials"),
        (http(timeout="10"), "http.timeout: expected a length of time"),
        (http({"reconcileEvery": "0s"}), "above zero"),
        (http({"id": "a..b"}), "domains[0].id: 'a..b' is not a JMESPath expression"),
        (http({"where": "upper(name)"}), "no function upper"),
        (http({"get": {"path": "items/{id}"}}), "expected a path under baseUrl"),
        (http({"pollEvery": "1m"}), "pollEvery needs list.since"),
        (http({"topics": {"upsert": ["a"]}}), "there is no webhook"),
        (http({"list": {"path": "/", "nextUrl": "n", "page": {"param": "p"}}}), "keep one"),
        (http({"push": {"path": "/", **UPDATE}}), "path and update rule each other out"),
        (http({"push": {"create": {"path": "/"}, **UPDATE}}), "could be made twice"),
        (http({"get": UPDATE["update"], "push": PICKS_IDS}), "add push.find"),
        (http(webhook={"scheme": "hmac-sha256-hex"}), "needs a signatureHeader"),
        (http(headers={"X-A": "b\r\nX-C: d"}), "http.headers.X-A"),
        (postgres(pollEvery="1m"), "pollEvery needs changedAt"),
        ({"type": "shopify", "shopify": {"shop": "acme.com"}}, "such as acme.myshopify.com"),
    ],
)
def test_a_malformed_spec_is_told_its_fix(spec, said):
    with pytest.raises(ValidationError) as raised:
        ConnectorSpec.model_validate(spec)
    [problem] = map(str, field_problems(raised.value))
    assert said in problem
    assert "hunter2" not in problem


@pytest.mark.parametrize(
    ("spec", "source", "said"),
    [
        (http({"fields": {"nmae": "name"}}), MIRROR, "no field nmae; did you mean `name`?"),
        (http({"fields": {"name.first": "a"}}), MIRROR, "no field name.first"),
        (http({"get": {"path": "/{sku}"}}), MIRROR, "no field sku"),
        (http({"fields": {"name": "a"}, "versionField": "updatedAt"}), MIRROR, "is not mapped"),
        (
            http({"fields": {"name": "a"}}),
            MIRROR.replace("int", "int!"),
            "requires the field stock",
        ),
        (http({"fields": {"name": "a"}, "get": {"path": "/{stock}"}}), MIRROR, "map it"),
        (http({"concept": "v1:t:items"}), MIRROR, "did you mean v1:t:item?"),
        (postgres(concept="item"), MIRROR, "did you mean v1:t:item?"),
        (postgres(key=["a", "b"]), ORIGIN, "the one column that takes the row's id"),
        (postgres(fields={"name": "id"}), ORIGIN, "a column of their own"),
        ({"type": "shopify", "shopify": {"shop": "a.myshopify.com"}}, MIRROR, "cannot fill"),
    ],
)
def test_a_spec_that_does_not_fit_its_concept_is_told_its_fix(spec, source, said):
    spec = ConnectorSpec.model_validate(spec)
    [problem] = connector_type(spec.type).problems(spec, concepts_of(source))
    assert said in problem


def test_a_domain_may_come_before_its_concept():
    spec = ConnectorSpec.model_validate(http({"concept": "v1:t:order"}))
    assert not connector_type("http").problems(spec, concepts_of(MIRROR))


def test_only_a_change_to_how_records_map_starts_a_new_backfill():
    def mapping(domain, source=MIRROR):
        spec = ConnectorSpec.model_validate(http(domain))
        return connector_type("http").domains(spec, concepts_of(source))[0].mapping

    assert mapping({}) == mapping({"reconcileEvery": "5m"})
    assert mapping({"fields": {"name": "a", "stock": "b"}}) == mapping(
        {"fields": {"stock": "b", "name": "a"}}
    )
    assert mapping({}) != mapping({"fields": {"name": "title"}})
    assert mapping({}) != mapping({}, MIRROR.replace("stock int", "stock int  sku string"))


def test_declaring_a_type_imports_no_network_library():
    script = (
        "import sys, memql.connectors.http, memql.connectors.postgres, memql.connectors.shopify;"
        "print({'aiohttp', 'asyncpg'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.parametrize("example", ["stripe", "shopify"])
async def test_the_examples_pass_the_check(example):
    checked = await memql("check", ROOT / "examples" / example, "--json")
    assert checked.json["refusals"] == []


def test_a_mirror_is_reconciled_though_its_spec_gives_no_interval():
    def every(domain, source):
        spec = ConnectorSpec.model_validate(http({"list": {"path": "/items"}, **domain}))
        return connector_type("http").domains(spec, concepts_of(source))[0].reconcile_every

    assert every({}, MIRROR) == timedelta(days=1)
    assert every({"reconcileEvery": "5m"}, MIRROR) == timedelta(minutes=5)
    assert every({}, ORIGIN) is None
