"""Seeing a change before making it: `memql check --against` and `memql connector test`."""

import json

import pytest

from memql.errors import Invalid
from memql.runtime import preview
from tests.harness import OWNER_KEY, eventually, memql
from tests.scenarios.depot import PRICE, PRODUCT

ITEM = '@origin("warehouse") concept item { title string  stock int  updatedAt datetime }'
REPORTS = """
use shop.concepts.{ stockReport }
query stockReport noted { filter row => row.note != nil }
"""


def edit(folder, file, old, new):
    path = folder / file
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def against(app, *arguments, key=OWNER_KEY):
    return memql("check", *arguments, "--against", app.url, env={"MEMQL_KEY": key})


async def test_check_reports_an_edit_and_leaves_the_installation_alone(depot, start, monkeypatch):
    monkeypatch.setattr(preview, "BATCH_BYTES", 100)
    monkeypatch.setattr(preview, "SLICE_SECONDS", 0)
    app = await start(**depot.program(), roles=["bff"])
    for n in range(20):
        await app.client.mutation("shop.setPrice", productId=f"p{n:02}", cents=7000 + n)
    digest = app.store.programs.current.digest
    shop = depot.folder / "shop"
    edit(shop, "concepts.memql", "@minimum(0)", "@maximum(7012)")
    edit(shop, "concepts.memql", '@origin("warehouse")\n', "")
    edit(shop, "mutations.memql", "noteId  string!", "noteId  int!")
    edit(shop, "queries.memql", "restock restocks", "restock reorders")
    edit(depot.folder, "warehouse.yaml", PRODUCT, "v1:shop:item")
    (shop / "items.memql").write_text(ITEM)

    checked = await against(app, depot.folder, "--json")

    assert checked.code == 0, checked
    assert {tuple(change.values()) for change in checked.json["changes"]} == {
        ("concept", "v1:shop:item", "added", "mirror of warehouse"),
        ("concept", PRODUCT, "dataState", "was mirror of warehouse, now native"),
        ("concept", PRICE, "retyped", "field cents was int! @minimum(0), now int! @maximum(7012)"),
        ("mutation", "shop.addNote", "retyped", "argument noteId was string!, now int!"),
        ("query", "shop.restocks", "removed", ""),
        ("query", "shop.reorders", "added", ""),
    }
    (prices,) = (tally for tally in checked.json["rows"] if tally["checked"])
    assert (prices["conceptId"], prices["checked"], prices["invalid"]) == (PRICE, 20, 7)
    assert prices["examples"][0] == {"id": "p13", "message": "field cents must be at most 7012"}
    await app.store.programs.refresh()
    assert app.store.programs.current.digest == digest


async def test_check_names_the_importer_that_would_break_and_only_to_an_owner(depot, start):
    shop = depot.folder / "shop"
    edit(shop, "concepts.memql", "  soldOut  int!\n", "  soldOut  int!\n  note  string\n")
    app = await start(**depot.program(reports=REPORTS), roles=["bff"])
    await app.client.put("v1:shop:stockReport", "latest", {"soldOut": 1, "note": "old"})
    edit(shop, "concepts.memql", "  note  string\n", "")
    developer = await app.client.request("POST", ("v1", "keys"), {"user": "d", "role": "developer"})

    checked = await against(app, shop)
    refused = await against(app, shop, key=developer.result["key"])

    assert checked.code == 1
    assert "would break reports" in checked.err
    assert "field note is removed" in checked.out
    assert "v1:shop:stockReport: 0 of 1 stored rows would stop validating" in checked.out
    assert (refused.code, refused.out) == (1, "")
    assert "[role_required]" in refused.err
    for body in ({"domains": ["shop"]}, {"connectors": {"warehouse": {"type": 1}}}):
        with pytest.raises(Invalid, match="argument_invalid"):
            await app.client.request("POST", ("v1", "preview"), body)


async def test_connector_test_judges_a_listed_page_as_the_engine_then_does(depot, start):
    depot.warehouse.stock("urn", "Urn", "plenty")

    tried = await memql("connector", "test", depot.folder, "--json")

    assert (tried.code, tried.err) == (1, "")
    kettle, _, urn = records = tried.json["records"]
    assert [record["verdict"] for record in records] == ["valid", "valid", "rejected"]
    assert depot.pushes == []
    app = await start(**depot.program())
    (set_aside,) = await eventually(
        lambda: app.client.builtin("platform.datasyncListRejected", connector="warehouse")
    )
    assert all(urn[key] == set_aside[key] for key in ("id", "field", "message"))
    assert (await app.client.get(PRODUCT, "kettle")).payload == kettle["payload"]


async def test_connector_test_maps_a_saved_webhook_with_no_secret(depot, tmp_path):
    yaml = depot.folder / "warehouse.yaml"
    yaml.write_text(yaml.read_text().partition("---\n")[2])
    saved = tmp_path / "saved.json"
    event = {"event": "product.deleted", "data": {"id": "kettle"}}
    saved.write_text(json.dumps(event), encoding="utf-8-sig")

    mapped = await memql("connector", "test", depot.folder, "--webhook", saved)
    listed = await memql("connector", "test", depot.folder)

    assert mapped.code == 0, mapped
    assert mapped.out.splitlines()[1].split() == [PRODUCT, "kettle", "delete", "-"]
    assert listed.code == 1
    assert "listing needs the Secret of warehouse" in listed.err
