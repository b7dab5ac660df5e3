"""The status page in headless Chromium. SCREENSHOT=docs/operations/status.png retakes that."""

import os
import re
import shutil

import pytest
from playwright.async_api import async_playwright, expect

from memql.client import Client
from tests.harness import OWNER_KEY, eventually
from tests.scenarios.depot import PRICE, PRODUCT

MARKUP = "<img src=x onerror=alert(1)>"

pytestmark = pytest.mark.skipif(
    not (shutil.which("chromium") or os.environ.get("CI")), reason="needs chromium"
)
expect.set_options(timeout=30_000)


@pytest.fixture
async def page(monkeypatch):
    monkeypatch.setenv("MEMQL_SYNC_OUTBOX_MAX_ATTEMPTS", "1")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            # The browser itself looks up no host.
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        )
        page = await browser.new_page(viewport={"width": 1000, "height": 600})
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        await browser.close()
    assert errors == []


def row(page, section, text):
    return page.locator(f"#{section} tbody tr", has_text=text)


async def look_up(page, concept, row_id):
    await page.get_by_label("Concept").select_option(concept)
    await page.get_by_label("Row id").fill(row_id)
    await page.get_by_role("button", name="Show history").click()


async def entries(app, status):
    found = await app.client.builtin("platform.datasyncListOutbox", status=status)
    return sorted(entry["rowRef"] for entry in found)


async def test_the_address_that_dev_prints_shows_sync_and_mends_dead_letters(page, depot, spawn):
    depot.refused = {"samovar", "urn"}
    app = await spawn("dev", depot.folder, env={"MEMQL_OWNER_KEY": ""})
    printed = await eventually(lambda: re.search(r"page is at (\S+key=(\S+))", app.log.read_text()))
    app.client = await app.stack.enter_async_context(Client(app.url, printed[2]))
    requested = []
    page.on("request", lambda request: requested.append(request.url))

    await page.goto(printed[1])
    await expect(row(page, "concepts", PRODUCT)).to_contain_text("Mirror of warehouse")
    await expect(row(page, "concepts", PRICE)).to_contain_text("Origin, mirrored to warehouse")
    await expect(row(page, "concepts", "v1:shop:restock")).to_contain_text("Native")
    assert page.url == f"{app.url}/"

    await app.client.builtin("platform.datasyncSetSyncPaused", connector="warehouse", paused=True)
    for product, cents in [("kettle", 4200), ("kettle", 3900), ("samovar", 18000), ("urn", 9500)]:
        await app.client.mutation("shop.setPrice", productId=product, cents=cents)
    await expect(row(page, "sync", PRICE)).to_contain_text("Paused")
    backlog = row(page, "sync", PRICE).locator("td").nth(4)
    await expect(backlog.locator("div")).to_have_text("4 peak 4")
    await app.client.builtin("platform.datasyncSetSyncPaused", connector="warehouse", paused=False)
    await expect(backlog.locator("div")).to_have_text("0 peak 4")
    await expect(backlog.locator("path")).to_have_attribute("d", re.compile("V2H.*V24H120"))

    await look_up(page, PRICE, "kettle")
    await expect(row(page, "history", "cents")).to_contain_text(["cents: 4200", "cents: 3900"])
    await expect(row(page, "dead", "no such product")).to_have_count(2)
    if file := os.environ.get("SCREENSHOT"):
        await page.screenshot(path=file, full_page=True)

    depot.refused.clear()
    await row(page, "dead", "samovar").get_by_role("button", name="Retry").click()
    await expect(row(page, "dead", "")).to_have_count(1)
    page.once("dialog", lambda dialog: dialog.accept())
    await row(page, "dead", "urn").get_by_role("button", name="Discard").click()
    await expect(row(page, "dead", "")).to_have_count(0)
    await eventually(lambda: depot.cents() == {"kettle": 3900, "samovar": 18000})
    assert await entries(app, "discarded") == ["urn"]
    assert all(url.startswith(app.url) for url in requested)
    assert not any(printed[2] in url.partition("#")[0] for url in requested)


async def test_it_shows_what_the_key_may_read_and_text_stays_text(page, depot, start):
    app = await start(**depot.program())
    depot.refused = {MARKUP}
    await app.client.mutation("shop.setPrice", productId=MARKUP, cents=12345678901234567891)
    await app.client.mutation("shop.addNote", noteId="mine", text="private")
    reader = await app.client.request("POST", ("v1", "keys"), {"user": "ann", "role": "reader"})

    async def sign_in(key):
        await page.get_by_label("API key").fill(key)
        await page.get_by_role("button", name="Open").click()

    response = await page.goto(app.url)
    assert response.headers["content-security-policy"].startswith("default-src 'none'; ")
    await sign_in("wrong")
    await expect(page.get_by_role("alert")).to_contain_text("the key is unknown")
    assert PRICE not in await page.content()

    await sign_in(OWNER_KEY)
    await page.get_by_role("button", name=MARKUP).click()
    await expect(row(page, "history", MARKUP)).to_contain_text("cents: 12345678901234567891")
    assert await page.locator("img").count() == 0

    await page.get_by_role("button", name="Forget key").click()
    await sign_in(reader.result["key"])
    await expect(page.get_by_text("This needs an owner's key.")).to_have_count(2)
    await look_up(page, "v1:shop:note", "mine")
    await expect(page.locator("#history")).to_contain_text("has no row 'mine'")
    await expect(page.locator("main")).not_to_contain_text(MARKUP)
