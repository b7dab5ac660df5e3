import gc
import weakref

from tests.harness import eventually

TEXT = """
concept note { text string }
query note notes { paginate 10 }
mutation note jot { args { text string! } insert { id: "n", args.text } }
logic edition {
  return §
}
"""
HOOKED = {
    "type": "http",
    "http": {
        "baseUrl": "http://127.0.0.1:1",
        "webhook": {"scheme": "hmac-sha256-hex", "signatureHeader": "X-Signature", "topic": "t"},
        "domains": [],
    },
}


async def test_an_engine_lets_go_of_the_programs_that_it_has_replaced(start):
    app = await start(TEXT.replace("§", "0"), connectors={"crm": HOOKED})
    programs = []
    for edition in range(1, 4):
        programs.append(weakref.ref(app.store.program))
        await app.client.mutation("t.jot", text="a")
        await app.client.query("t.notes")
        await app.client.logic("t.edition")
        await app.client.changes("v1:t:note")
        for path in ("/openapi.json", "/metrics"):
            assert (await app.http.get(path)).ok
        assert (await app.http.post("/inbound/crm")).status == 503  # found, but without a key
        await app.apply(TEXT.replace("§", str(edition)))

    def are_gone():
        gc.collect()
        assert [program() is None for program in programs] == [True] * 3
        return True

    await eventually(are_gone, timeout=10)
