"""Judges the evidence of a run. Each check yields what it finds wrong, and does no I/O."""

import hashlib
import math
from collections import Counter, defaultdict

from tests.chaos.load import CALL
from tests.chaos.program import CONNECTOR, MARK, ORDER, PRICE, PRODUCT, SHELF

PACKED = ("picked", "boxed")
FULFILLED = ("claimed", *PACKED, "shipped")
LEAST_PER_FAULT = {
    "acknowledged writes": 3,
    "acknowledged webhooks": 2,
    "changes pushed": 2,
    "changes followed": 2,
    "mirror versions": 2,
    "sweeps": 0.02,
    "orders fulfilled": 0.25,
    "effects": 0.2,
    "ticks": 0.25,
}


def acknowledged_writes_are_there(evidence):
    """Once. One with no answer may be there once, and one that was refused is not there."""
    stored = Counter(
        (concept, row, version.payload["token"])
        for concept in (PRICE, SHELF, ORDER)
        for row, versions in evidence.history[concept].items()
        for version in versions
        if not _is_mirrored(version)
    )
    allowed = {"acknowledged": {1}, "unknown": {0, 1}, "refused": {0}}
    for write in evidence.writes:
        times = stored.pop((write.concept, write.row, write.token), 0)
        if write.concept != CALL and times not in allowed[write.outcome]:
            yield f"{write} is stored {times} times"
    for version in stored:
        yield f"nobody wrote {version}"


def acknowledged_webhooks_are_there(evidence):
    """Each was processed, and left its product at that revision or a later one."""
    origin = evidence.revisions[PRODUCT]
    for hook in evidence.webhooks:
        if (status := evidence.requests[hook.request]) != "processed":
            yield f"{hook} is {status}"
        if hook.concept == PRODUCT:
            held = _state(evidence.unreconciled.get(hook.row))
            if held not in origin[hook.row][hook.revision - 1 :]:
                yield f"{hook} left the mirror at {held}"


def changes_arrived_in_order(evidence):
    """A repeat is allowed, since it has the key by which the target knows it for one."""
    arrived = defaultdict(dict)
    for push in evidence.pushes:
        if push["concept"] == PRICE:
            arrived[push["rowId"]].setdefault(push["idempotencyKey"], push["version"])
    for row, versions in evidence.history[PRICE].items():
        if (order := list(arrived[row].values())) != list(range(1, len(versions) + 1)):
            yield f"the {len(versions)} versions of {row} arrived as {order}"


def only_committed_changes_arrived(evidence):
    for push in evidence.pushes:
        versions = evidence.history[push["concept"]].get(push["rowId"], [])
        if push["payload"] not in [v.payload for v in versions if v.version == push["version"]]:
            yield f"{push} arrived, and is no stored version"


def the_feed_skipped_nothing(evidence):
    seen = Counter()
    for row, version in evidence.followed:
        if version != seen[row] + 1:
            yield f"the feed gave version {version} of {row} after {seen[row]}"
        seen[row] = version


def mirrors_never_went_backwards(evidence):
    """A row's versions are states that the origin had, in the order that it had them."""
    for row, versions in evidence.history[PRODUCT].items():
        # A record may be deleted before the mirror first hears of it.
        ahead = iter(evidence.revisions[PRODUCT][row])
        if not all(_state([version]) in ahead for version in versions):
            seen = ["deleted" if v.retired else v.payload["revision"] for v in versions]
            yield f"{row} went through the revisions {seen}"


def mirrors_equal_their_origin(evidence):
    for concept, records in evidence.revisions.items():
        rows = evidence.history[concept]
        for row in rows.keys() | records.keys():
            ours, theirs = _state(rows.get(row)), records.get(row, [None])[-1]
            if ours != theirs:
                yield f"{concept} {row} is {ours} here, and {theirs} at its origin"


def only_the_origin_wrote(evidence):
    """From the moment that a flip returned, nothing committed under the program before it."""
    for era in evidence.eras:
        for row, versions in evidence.history[SHELF].items():
            end = None if era.last is None else era.last.get(row, 0)
            for version in versions[era.first.get(row, 0) : end]:
                if _is_mirrored(version) != era.is_mirror:
                    origin = CONNECTOR if era.is_mirror else "memql"
                    yield f"{version.created_by} wrote {version} while its origin was {origin}"


def workflow_writes_happened_once(evidence):
    """A call with no answer has run to its end, or not at all."""
    marks = evidence.history[MARK]
    due = {f"{order} {stage}" for order in evidence.history[ORDER] for stage in FULFILLED}
    for call in (write for write in evidence.writes if write.concept == CALL):
        own = {f"{call.token} {stage}" for stage in PACKED}
        if call.outcome == "acknowledged" or own & marks.keys():
            due |= own
    for run in _ticks(evidence):
        start = hashlib.sha256(run["startedAt"].encode()).hexdigest()
        due.add(f"{start} {run['name'].removeprefix('chaos.')}")
    for mark in sorted(due | marks.keys()):
        notes = [version.payload["note"] for version in marks.get(mark, [])]
        if notes != [True] * (mark in due):
            yield f"the mark {mark!r} was {'due' if mark in due else 'not due'}, and has {notes}"
    for run in evidence.runs:
        if run["status"] != "succeeded" and run.get("error", {}).get("code") != "too_many_runs":
            yield f"a run did not succeed: {run}"


def no_effect_was_repeated(evidence):
    for token, times in Counter(evidence.charges).items():
        if times > (token in evidence.history[ORDER]):
            yield f"the order {token} was charged {times} times"


def no_tick_fired_twice(evidence):
    for tick, times in Counter((run["name"], run["tick"]) for run in _ticks(evidence)).items():
        if times > 1:
            yield f"{tick} fired {times} times"


def engines_failed_cleanly(evidence):
    """With 429 or 503 and `Retry-After`, and with no traceback in the log."""
    yield from evidence.surprises
    yield from evidence.tracebacks


CHECKS = [
    acknowledged_writes_are_there,
    acknowledged_webhooks_are_there,
    changes_arrived_in_order,
    only_committed_changes_arrived,
    the_feed_skipped_nothing,
    mirrors_never_went_backwards,
    mirrors_equal_their_origin,
    only_the_origin_wrote,
    workflow_writes_happened_once,
    no_effect_was_repeated,
    no_tick_fired_twice,
    engines_failed_cleanly,
]


def violations(evidence):
    """By the name of each check that fails, what it found."""
    return {check.__name__: found for check in CHECKS if (found := list(check(evidence)))}


def work_done(evidence):
    """What the checks had to go on. A run in which nothing happened would pass them all."""
    outcomes = Counter(write.outcome for write in evidence.writes if write.concept != CALL)
    jobs = Counter(job["kind"] for job in evidence.jobs if job["status"] == "complete")
    runs = Counter(run["trigger"] for run in evidence.runs if run["status"] == "succeeded")
    return {
        "acknowledged writes": outcomes["acknowledged"],
        "acknowledged webhooks": len(evidence.webhooks),
        "changes pushed": len({push["idempotencyKey"] for push in evidence.pushes}),
        "changes followed": len(evidence.followed),
        "mirror versions": sum(map(len, evidence.history[PRODUCT].values())),
        "sweeps": jobs["backfill"] + jobs["reconcile"],
        "orders fulfilled": len(evidence.history[ORDER]),
        "effects": len(evidence.charges),
        "ticks": runs["schedule"],
    }


def scarce_work(evidence, faults):
    """The kinds of work of which there was too little for so many faults to have tested it."""
    return [
        f"{done} {kind}, and {faults} faults call for {least}"
        for kind, done in work_done(evidence).items()
        if done < (least := math.ceil(faults * LEAST_PER_FAULT[kind]))
    ]


def harm_done(evidence):
    """How often the faults struck work in flight."""
    unanswered = {w.token for w in evidence.writes if w.outcome == "unknown"}
    stored = {
        version.payload.get("token")
        for concept in (PRICE, SHELF, ORDER)
        for versions in evidence.history[concept].values()
        for version in versions
    }
    newest, overtaken = Counter(), 0
    for push in evidence.pushes:
        row = push["concept"], push["rowId"]
        overtaken += push["version"] < newest[row]
        newest[row] = max(newest[row], push["version"])
    return {
        "writes that failed": len(unanswered),
        "of those, committed": len(unanswered & stored),
        "pushes repeated": len(evidence.pushes) - work_done(evidence)["changes pushed"],
        "of those, after a later version": overtaken,
        "writes held across a flip": sum(era.met_a_late_write for era in evidence.eras),
    }


def _ticks(evidence):
    return [r for r in evidence.runs if r["trigger"] == "schedule" and r["status"] != "skipped"]


def _state(versions):
    """As the origin would have it: None for a record that is not there."""
    return versions[-1].payload if versions and not versions[-1].retired else None


def _is_mirrored(version):
    return version.created_by == f"connector:{CONNECTOR}"
