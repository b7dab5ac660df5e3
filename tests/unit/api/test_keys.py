"""Keys that are limited, on every path; and keys that are declared."""

import pytest

from memql.client import Client
from memql.errors import MemqlError
from memql.resources.api_key import ApiKeySpec, declarations
from memql.store import keys
from memql.workflows import personal
from tests.harness import eventually

STAFF = """
concept person { name string }
query person people { count }
mutation person hire { insert { id: "p", name: "new" } }
"""
SHOP = """
use staff.concepts.{ person }
use staff.queries.{ people }
use staff.mutations.{ hire }

concept sale {
  sellerId string
  @relationship(type="parent", field="sellerId", target=person, direction="outgoing")
}
query sale sales { count }
query person sellers { count }
query sale salesOfAda { filter row => childOf(p => p.name == "ada") }
mutation sale sell { insert { id: "s" } }
mutation person promote { insert { id: "p", name: "boss" } }

@executor("workflowsListRuns")
builtin runs { }

logic countSales { return query sales() }
logic countPeople { return query people() }
logic sellOne { return mutation sell() }
@template
automation open { mutation sell() }
@template
automation grow { mutation hire() }
"""
MINE = """use staff.mutations.{ hire }
@trigger(schedule="* * * * * *")
automation mine { %s }"""
TEXT, OTHER = "a" * 32, "b" * 32

READ_ONLY, OUTSIDE, LIMITED = "key_read_only", "domain_forbidden", "key_limited"
PATHS = [
    # The request, and its refusal for a read-only key and for one limited to shop.
    ("POST query shop.sales", None, None),
    ("POST query staff.people", None, OUTSIDE),
    ("POST query shop.sellers", None, OUTSIDE),
    ("POST query shop.salesOfAda", None, OUTSIDE),
    ("POST query platform.auditEvents", None, OUTSIDE),
    ("POST mutation shop.sell", READ_ONLY, None),
    ("POST mutation staff.hire", READ_ONLY, OUTSIDE),
    ("POST mutation shop.promote", READ_ONLY, OUTSIDE),
    ("POST logic shop.countSales", None, None),
    ("POST logic shop.countPeople", None, OUTSIDE),
    ("POST logic shop.sellOne", READ_ONLY, None),
    ("POST automation shop.open", READ_ONLY, None),
    ("POST automation shop.grow", READ_ONLY, OUTSIDE),
    ("POST builtin platform.listRuns", None, OUTSIDE),
    ("POST builtin shop.runs", None, OUTSIDE),
    ("POST builtin platform.datasyncStatus", None, OUTSIDE),
    ("POST builtin platform.datasyncSetSyncPaused", READ_ONLY, OUTSIDE),
    ("POST builtin platform.erase", READ_ONLY, OUTSIDE),
    ("POST builtin platform.installAutomation", READ_ONLY, "argument_invalid"),
    ("PUT rows v1:shop:sale s", READ_ONLY, None),
    ("PUT rows v1:staff:person p", READ_ONLY, OUTSIDE),
    ("GET rows v1:shop:sale s history", None, None),
    ("GET rows v1:staff:person p", None, OUTSIDE),
    ("GET rows v1:staff:person p history", None, OUTSIDE),
    ("GET changes v1:shop:sale", None, None),
    ("GET changes v1:staff:person", None, OUTSIDE),
    ("GET keys", LIMITED, LIMITED),
    ("POST keys", LIMITED, LIMITED),
    ("DELETE keys 5f2a9c01d3b7", LIMITED, LIMITED),
]


@pytest.fixture
async def app(start):
    return await start({"staff": STAFF, "shop": SHOP})


async def client(app, key):
    return await app.stack.enter_async_context(Client(app.url, key))


async def owner_with(app, **limits):
    body = {"user": "kim", "role": "owner", **limits}
    return await client(app, (await app.client.request("POST", ("v1", "keys"), body)).result["key"])


async def refusal_of(call):
    try:
        await call
    except MemqlError as error:
        return error.code
    return None


async def declare(app, **texts):
    """Each is a key's text, alone or with more of its spec."""
    given = {name: one if isinstance(one, tuple) else (one, {}) for name, one in texts.items()}
    specs = {
        name: ApiKeySpec(user="kim", role="writer", secretRef={"name": name}, **more)
        for name, (_, more) in given.items()
    }
    secrets = {name: {"key": text} for name, (text, _) in given.items() if text is not None}
    outcomes = await keys.declare(app.db, declarations(specs, secrets.get))
    return {name: getattr(outcome, "code", outcome) for name, outcome in outcomes.items()}


async def comes_to(caller, code):
    async def check():
        return await refusal_of(caller.mutation("shop.sell")) == code

    await eventually(check)


async def test_limits_hold_on_every_path_even_for_an_owner(app):
    await app.client.put("v1:staff:person", "p", {"name": "ada"})
    await app.client.put("v1:shop:sale", "s", {"sellerId": "p"})
    callers = [await owner_with(app, readOnly=True), await owner_with(app, domains=["shop"])]

    found = []
    for request, *_ in PATHS:
        method, *path = request.split()
        body = {} if method in ("POST", "PUT") else None
        codes = [await refusal_of(one.request(method, ("v1", *path), body)) for one in callers]
        found.append((request, *codes))

    assert found == PATHS
    assert len(await app.client.history("v1:staff:person", "p")) == 1
    assert [concept.id for concept in await callers[1].concepts()] == ["v1:shop:sale"]


async def test_a_users_own_automation_keeps_the_limits_of_the_key_that_installed_it(app):
    kim = await owner_with(app, domains=["shop"])
    install = "platform.installAutomation"
    assert await refusal_of(kim.builtin(install, source=MINE % 'publish "x" { }')) == LIMITED
    await app.client.builtin(install, source=(MINE % "return 1").replace("mine", "theirs"))
    await kim.builtin(install, source=MINE % "mutation hire()")

    run, *_ = await eventually(lambda: app.client.builtin("platform.listRuns", status="failed"))

    assert (run["error"]["code"], "staff.hire" in run["error"]["message"]) == (OUTSIDE, True)
    assert [one["user"] for one in await kim.builtin("platform.listAutomations")] == ["kim"]
    removal = kim.builtin("platform.removeAutomation", name="theirs", user="owner")
    assert await refusal_of(removal) == "role_required"


async def test_the_command_makes_and_lists_a_limited_key(app):
    create = ("key", "create", "--user", "kim", "--role", "writer", "--read-only", "--domain")
    assert (await app.cli(*create, "shop")).code == 0
    assert "kim writer read-only shop" in " ".join((await app.cli("key", "list")).out.split())
    for mistake in ({"domains": ["shpo"]}, {"domains": []}, {"readonly": True}, {"user": "a:b"}):
        assert await refusal_of(owner_with(app, **mistake)) == "argument_invalid"


async def test_a_declared_key_follows_its_secret_and_its_declaration(app):
    first, second = await client(app, TEXT), await client(app, OTHER)
    ids = await declare(app, web=f"{TEXT}\n")
    assert await declare(app, web=TEXT) == ids
    assert (await first.mutation("shop.sell")).created_by == "kim"
    assert (await app.client.get("v1:identity:user", "kim")).payload == {"role": "writer"}
    await first.builtin("platform.installAutomation", source=MINE % "return 1")
    [listed] = (await app.client.request("GET", ("v1", "keys"))).result
    assert (listed["id"], listed["declaredBy"]) == (ids["web"], "web")
    assert TEXT not in await app.db.pool.fetchval("SELECT k::text FROM memql.api_keys k")

    await declare(app, web=(TEXT, {"readOnly": True}))
    await comes_to(first, READ_ONLY)
    assert await personal.active(app.db) == []

    await declare(app, web=OTHER)
    await comes_to(first, "unauthenticated")
    await comes_to(second, None)

    await declare(app)
    await comes_to(second, "unauthenticated")


async def test_a_declaration_that_cannot_be_honoured_leaves_no_key(app):
    made = await app.engine.keys.create({"user": "ada", "role": "reader"}, keys.OWNER)
    ids = await declare(app, web=TEXT, leaked=OTHER)
    await app.engine.keys.revoke(ids["leaked"], keys.OWNER)
    await declare(app, web=TEXT)

    given = {"web": "a" * 31, "leaked": OTHER, "copy": made["key"], "twin": made["key"]}
    assert await declare(app, **given, lost=None, spaced="a b" * 20) == {
        "web": "key_too_short",
        "leaked": "key_used",
        "copy": "key_used",
        "twin": "key_duplicate",
        "lost": "secret_missing",
        "spaced": "key_invalid",
    }
    for text in (TEXT, OTHER, "a" * 31):
        await comes_to(await client(app, text), "unauthenticated")
    assert (await app.engine.keys.authenticate(made["key"])).role == "reader"
