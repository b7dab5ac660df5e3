import pytest

from memql.resources.connector import ConnectorSpec
from memql.resources.refusals import Refused
from memql.runtime.admission import admit, compile_source
from memql.store.programs import ProgramSource

BROKEN = {"concepts.memql": "concept thing {\n  title strnig\n}\n"}


def defines(concept, head=""):
    return {"concepts.memql": f"{head}\nconcept {concept} {{\n  title string\n}}\n"}


def counts(domain, concept):
    query = f"query {concept} count{concept.title()} {{\n  count\n}}\n"
    return {"queries.memql": f"use {domain}.concepts.{{ {concept} }}\n{query}"}


def crm(concept, path="/in", **more):
    domains = [{"concept": concept, "get": {"path": path + "/{id}"}, "push": {"path": "/in"}}]
    http = {"baseUrl": "http://127.0.0.1:1", "domains": domains}
    return {"crm": ConnectorSpec.model_validate({"type": "http", "http": http, **more})}


PUSHED = {"books": defines("book", '@mirroredTo("crm")')}
SHELF = {"books": defines("book"), "reports": counts("books", "book")}


def accepted(domains, connectors=None):
    admission = admit(None, domains, connectors or {})
    assert (admission.refusals, admission.connector_refusals) == ({}, {})
    return admission.source


def codes(refusals):
    return {name: {found.code for found in some} for name, some in refusals.items()}


def test_a_refused_edit_keeps_its_last_source_and_disturbs_no_other():
    before = accepted({"books": defines("book"), "films": defines("film")})
    admission = admit(before, {"books": BROKEN, "films": defines("movie")}, {})
    assert admission.source.domains == {"books": defines("book"), "films": defines("movie")}
    assert {"v1:books:book", "v1:films:movie"} <= admission.program.concepts.keys()
    [found] = admission.refusals.pop("books")
    assert (found.file, found.line, found.column) == ("concepts.memql", 2, 9)
    assert admission.refusals == {}


def test_an_importer_that_comes_first_is_accepted_when_its_import_arrives():
    early = admit(None, {"reports": SHELF["reports"]}, {})
    assert (list(early.refusals), early.source.domains) == (["reports"], {})
    assert admit(early.source, SHELF, {}).source.domains == SHELF


def test_domains_that_import_each_other_arrive_together_beside_a_broken_one():
    pair = {
        "books": defines("book") | counts("films", "film"),
        "films": defines("film") | counts("books", "book"),
    }
    admission = admit(None, {**pair, "junk": BROKEN}, {})
    assert (admission.source.domains, list(admission.refusals)) == (pair, ["junk"])


def test_an_edit_that_would_break_an_accepted_importer_is_the_one_refused():
    admission = admit(accepted(SHELF), {**SHELF, "books": defines("volume")}, {})
    assert admission.source.domains == SHELF
    assert codes(admission.refusals) == {"books": {"dependent_broken"}}
    assert "would break reports" in admission.refusals["books"][0].message


def test_an_importer_can_be_edited_while_its_import_has_a_broken_edit():
    edited = SHELF["reports"] | defines("report")
    admission = admit(accepted(SHELF), {"books": BROKEN, "reports": edited}, {})
    assert admission.source.domains == {**SHELF, "reports": edited}
    assert list(admission.refusals) == ["books"]


def test_a_rename_across_two_domains_is_not_held_back_by_an_unrelated_breaking_edit():
    cinema = {"films": defines("film"), "reviews": counts("films", "film")}
    renamed = {"books": defines("volume"), "reports": counts("books", "volume")}
    proposed = {**renamed, **cinema, "films": defines("movie")}
    admission = admit(accepted(SHELF | cinema), proposed, {})
    assert admission.source.domains == renamed | cinema
    assert list(admission.refusals) == ["films"]


def test_a_deleted_domain_stays_until_its_last_importer_goes():
    needed = admit(accepted(SHELF), {"reports": SHELF["reports"]}, {})
    assert (needed.source.domains, list(needed.refusals)) == (SHELF, ["reports"])
    assert admit(needed.source, {}, {}).source.domains == {}


def test_new_source_cannot_build_on_what_has_been_deleted():
    proposed = {"reports": SHELF["reports"], "late": counts("books", "book")}
    admission = admit(accepted(SHELF), proposed, {})
    assert admission.source.domains == SHELF
    assert admission.refusals.keys() == {"reports", "late"}


def test_naming_an_undeclared_connector_is_refused():
    assert codes(admit(None, PUSHED, {}).refusals) == {"books": {"connector_not_served"}}


def test_a_type_that_the_build_does_not_serve_declares_nothing():
    admission = admit(None, PUSHED, {"crm": ConnectorSpec(type="fax")})
    assert codes(admission.connector_refusals) == {"crm": {"connector_not_served"}}
    assert codes(admission.refusals) == {"books": {"connector_not_served"}}


def test_a_connector_may_come_before_the_concepts_that_it_maps():
    early = admit(None, {}, crm("v1:books:book"))
    admission = admit(early.source, PUSHED, crm("v1:books:book"))
    assert (admission.refusals, admission.connector_refusals) == ({}, {})


def test_a_concept_that_its_connector_does_not_sync_is_warned_of():
    admission = admit(None, PUSHED, crm("v1:books:boko"))
    assert "nothing syncs v1:books:book" in admission.connector_warnings["crm"].message
    assert admit(None, PUSHED, crm("v1:books:book")).connector_warnings == {}


def test_a_deleted_connector_stays_declared_so_that_no_outbox_entry_is_skipped():
    admission = admit(accepted(PUSHED, crm("v1:books:book")), PUSHED, {})
    assert admission.program.concepts["v1:books:book"].mirrored_to == ("crm",)
    assert codes(admission.refusals) == {"books": {"connector_not_served"}}


def test_a_connector_edit_that_does_not_fit_keeps_the_last_spec_but_can_still_pause():
    before = accepted(PUSHED, crm("v1:books:book"))
    admission = admit(before, PUSHED, crm("v1:books:book", "/{titel}", paused=True))
    assert admission.source.connectors["crm"] == {**before.connectors["crm"], "paused": True}
    assert codes(admission.connector_refusals) == {"crm": {"connector_invalid"}}


def test_a_stored_program_that_this_build_refuses_is_left_alone_until_it_is_mended():
    stored = ProgramSource({"books": BROKEN})
    with pytest.raises(Refused, match=r"books/concepts\.memql:2:9"):
        compile_source(stored)
    with pytest.raises(Refused):
        admit(stored, {"books": BROKEN, "films": defines("film")}, {})
    assert admit(stored, SHELF, {}).source.domains == SHELF
