from dataclasses import replace

import pytest

from memql.resources.bundle import BundleStatus
from memql.resources.connector import DomainStatus
from memql.runtime.admission import admit
from memql.store.programs import ProgramSource
from memql.store.replicas import Replica
from memql_operator.bundle_status import bundle_status
from memql_operator.conditions import Finding, Reason
from memql_operator.connector_status import connector_status
from memql_operator.credentials import Credentials
from memql_operator.fleet import Fleet
from memql_operator.proposals import judge, propose
from memql_operator.secrets import Keyring
from memql_operator.sql_views import Views
from memql_operator.status_writer import held_up, transitions
from memql_operator.workloads import Renderer
from tests.unit.operator.objects import BOOK, bundle, resource, secret, snapshot

NOW = "2026-01-01T00:00:00Z"
SERVED = ProgramSource({"books": {"concepts.memql": BOOK}}, {"crm": {"type": "http"}})
RUNNING = {"conditions": [{"type": "Ready", "status": "True"}]}
NO_NODE = {
    "conditions": [
        {"type": "PodScheduled", "reason": "Unschedulable", "message": "0/2 nodes fit. preemption"}
    ]
}
NIGHTLY = """\
@trigger(schedule="0 0 3 * * *", node="agent")
automation nightly {
  return 1
}
"""


def pod(name, deployment, status=RUNNING):
    return {
        "metadata": {**deployment["spec"]["template"]["metadata"], "name": name},
        "status": status,
    }


@pytest.fixture
def render(installation, release):
    return Renderer(installation, release, {})


@pytest.fixture
def fleet(installation, render):
    """A bff and a drain that both serve `SERVED`."""
    bff, drain = render.engine("bff"), render.drain("crm", "crm")
    return Fleet(
        installation,
        snapshot(pods=[pod("bff-1", bff), pod("drain-1", drain)]),
        wanted={"acme-bff": bff, "acme-drain-crm": drain},
        rejected={},
        replicas=[
            Replica("a", "bff-1", ["bff"], program=SERVED.digest, keys_revision="r1"),
            Replica("b", "drain-1", ["drain"], "crm", program=SERVED.digest),
        ],
        sources={SERVED.digest: SERVED},
        keyrings={"r1": Keyring("r1", {"crm": ["key"]})},
    )


def with_pod(fleet, extra):
    return replace(fleet, snapshot=snapshot(pods=[*fleet.snapshot.pods.values(), extra]))


def statuses(fleet, *bundles):
    proposal = propose(snapshot(bundles=bundles))
    admission = judge(proposal, SERVED)
    return [bundle_status(body, proposal, admission, fleet, NOW, Views()) for body in bundles]


def reasons(status):
    return {condition.type: condition.reason for condition in status.conditions}


def crm_status(fleet, keys=("key",), error=None, ready_since="2025-01-01T00:00:00Z"):
    credentials = Credentials("crm", webhook_keys=keys)
    admission = replace(admit(None, {}, {}), source=SERVED)
    domains = [DomainStatus(concept_id="v1:books:book", direction="outbound", last_error=error)]
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": ready_since}
    body = {**resource("crm", {}), "status": {"conditions": [ready]}}
    return connector_status(body, (), credentials, admission, fleet, domains, NOW)


def test_only_the_bundle_that_engines_have_yet_to_load_is_unready(fleet):
    books, films = statuses(fleet, bundle("books"), bundle("films", BOOK.replace("book", "film")))
    assert (reasons(books), reasons(films)) == ({"Ready": "Serving"}, {"Ready": "Progressing"})


def test_a_refused_bundle_describes_what_is_still_served(fleet):
    [good] = statuses(fleet, bundle("books"))
    [bad] = statuses(fleet, bundle("books", "concept film {\n  title strnig\n}"))
    assert reasons(bad) == {"Ready": "Refused", "Stalled": "Refused"}
    assert [(r.file, r.line, r.column) for r in bad.refusals] == [("concepts.memql", 2, 9)]
    assert (bad.digest, bad.concepts) == (good.digest, good.concepts)


def test_a_role_that_cannot_be_scheduled_shows_on_the_bundles_that_need_it(fleet, render):
    fleet = with_pod(fleet, pod("agent-1", render.engine("agent"), NO_NODE))
    books, jobs = statuses(fleet, bundle("books"), bundle("jobs", NIGHTLY, "automations.memql"))
    assert reasons(books) == {"Ready": "Serving"}
    assert reasons(jobs)["Ready"] == "Unschedulable"
    assert "0/2 nodes fit; check roles.agent" in jobs.conditions[0].message
    assert [(s.name, s.node) for s in jobs.schedules] == [("jobs.nightly", "agent")]


def test_a_new_engine_that_refuses_the_program_shows_while_the_old_one_serves(fleet, render):
    fleet = with_pod(fleet, pod("bff-2", render.engine("bff"), status={}))
    refusing = Replica("c", "bff-2", ["bff"], refusal="no such type")
    [status] = statuses(replace(fleet, replicas=[*fleet.replicas, refusing]), bundle("books"))
    assert reasons(status) == {"Ready": "Serving", "Degraded": "EngineRefused"}


def test_a_connector_is_not_ready_before_bff_has_its_webhook_keys(fleet):
    assert reasons(crm_status(fleet)) == {"Ready": "Serving", "Bound": "CredentialsFound"}
    assert "webhook keys" in crm_status(fleet, keys=["newer"]).conditions[0].message


def test_a_connector_whose_calls_fail_says_so_and_warns_once(fleet):
    def told(before, after):
        body = {"status": before.model_dump()}
        return [(c["reason"], c["message"]) for c in transitions(body, after.model_dump())]

    well, failing = crm_status(fleet), crm_status(fleet, error="PUT /1 answered 401")
    assert told(well, failing) == [
        ("Serving", "errors in v1:books:book; see its Degraded condition"),
        ("SyncFailing", "PUT /1 answered 401"),
    ]
    assert told(failing, crm_status(fleet, error="PUT /2 answered 401")) == []
    assert told(failing, well) == [("Serving", "syncing")]


def test_an_error_from_before_a_repair_is_not_warned_of(fleet):
    status = crm_status(fleet, error="the Secret has no token", ready_since=NOW)
    assert "Degraded" not in reasons(status)


def test_a_drains_complaint_counts_only_if_it_has_the_current_secret(fleet, render):
    bff, drain = fleet.replicas
    fleet = replace(fleet, replicas=[bff, replace(drain, unbound="the token is not a header")])
    assert reasons(crm_status(fleet)) == {"Ready": "BindFailed", "Bound": "BindFailed"}
    mended = replace(render, secrets={"crm": secret("crm", token="new")}).drain("crm", "crm")
    fleet = replace(fleet, wanted={**fleet.wanted, "acme-drain-crm": mended})
    assert reasons(crm_status(fleet)) == {"Ready": "Progressing", "Bound": "CredentialsFound"}


def test_an_outage_is_one_transition_and_keeps_what_was_known(fleet):
    [serving] = statuses(fleet, bundle("books"))
    body = bundle("books", status=serving.model_dump())
    cause = Finding(Reason.DATABASE_UNAVAILABLE, "it is away")
    first = held_up(body, BundleStatus, cause, "2027-01-01T00:00:00Z")
    assert first.concepts == serving.concepts
    assert [c["reason"] for c in transitions(body, first.model_dump())] == ["DatabaseUnavailable"]

    body = bundle("books", status=first.model_dump())
    assert held_up(body, BundleStatus, cause, "2028-01-01T00:00:00Z") == first
    assert list(transitions(body, first.model_dump())) == []
