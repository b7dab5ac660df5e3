from memql.store.programs import ProgramSource
from memql_operator.proposals import judge, propose
from tests.unit.operator.objects import BOOK, bundle, resource, snapshot

ACCEPTED = ProgramSource({"books": {"concepts.memql": BOOK}})
HOLDS_BOOKS = {"domain": "books"}
FILM = BOOK.replace("book", "film")


def test_the_older_of_two_new_bundles_gets_the_domain():
    rivals = [bundle("a", FILM, domain="books", created="2027"), bundle("books", created="2026")]
    proposal = propose(snapshot(bundles=rivals))
    assert proposal.domains == ACCEPTED.domains
    [refusal] = proposal.bundle_refusals["a"]
    assert (refusal.code, "the Bundle books has" in refusal.message) == ("domain_claimed", True)


def test_an_older_bundle_cannot_take_a_domain_that_is_held():
    rivals = [
        bundle("old", FILM, domain="books", created="2020"),
        bundle("books", status=HOLDS_BOOKS),
    ]
    assert propose(snapshot(bundles=rivals)).claims == {"books": "books"}


def test_a_bundle_whose_config_map_is_gone_keeps_its_source():
    proposal = propose(snapshot(bundles=[resource("books", {"configMaps": ["gone"]})]))
    assert proposal.bundle_refusals["books"][0].code == "config_map_missing"
    assert judge(proposal, ACCEPTED).source == ACCEPTED


def test_a_bundle_gives_up_its_old_domain_only_once_its_new_one_is_accepted():
    def moved(text):
        moving = bundle("books", text, domain="library", status=HOLDS_BOOKS)
        return list(judge(propose(snapshot(bundles=[moving])), ACCEPTED).source.domains)

    assert moved("concept {") == ["books"]
    assert moved(BOOK) == ["library"]


def test_a_connector_that_turns_invalid_keeps_its_spec():
    good = {"type": "http", "http": {"baseUrl": "http://127.0.0.1:1"}}
    proposal = propose(snapshot(connectors=[resource("crm", {"type": "http"})]))
    assert "needs a block named http" in proposal.connector_refusals["crm"][0].message
    assert judge(proposal, ProgramSource({}, {"crm": good})).source.connectors == {"crm": good}
    assert judge(proposal, ProgramSource()).source.connectors == {}
