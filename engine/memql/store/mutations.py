"""Turns a mutation call or a raw insert into a write."""

import hashlib
from dataclasses import replace
from datetime import datetime

from memql.errors import Forbidden, Invalid, NotFound
from memql.language.actors import RANKS, Actor
from memql.language.concepts import Concept
from memql.language.constructs import Mutation
from memql.language.ids import short_id
from memql.language.instants import parse_instant
from memql.language.scope import Scope
from memql.language.validation import storable
from memql.language.values import Payload, Value, encode_sorted, is_blank
from memql.store.merging import merge
from memql.store.writes import Change, Stored, Write


def mutation_write(mutation: Mutation, scope: Scope, actor: Actor) -> Write:
    delta = mutation.delta(scope)
    named = mutation.id(scope) if mutation.id else None
    given = _row_id(mutation.concept, named)
    is_update = mutation.verb == "update"
    if is_update and not given:
        raise Invalid("id_missing", f"{mutation.name} updates a row, so it needs an id", field="id")

    def change(concept: Concept, stored: Stored | None) -> Change:
        if stored and not stored.retired:
            return Change(merge(mutation, concept, stored.payload, delta))
        if is_update:
            raise NotFound("row_not_found", f"{concept.id} has no row {given!r} to update")
        return Change(dict(delta))

    return Write(
        mutation.concept,
        given or _content_id(mutation.concept, delta),
        actor,
        change,
        {"kind": "mutation", "name": mutation.name},
        is_update,
        _authored_time(mutation.created_at(scope)) if mutation.created_at else None,
    )


def raw_write(concept_id: str, given: str, delta: Payload, actor: Actor) -> Write:
    """With no mutation to decide what a caller may set, the concept's own rules do."""
    row_id = _row_id(concept_id, given)

    def change(concept: Concept, stored: Stored | None) -> Change:
        if actor.rank < RANKS["writer"]:
            raise Forbidden("role_required", "a raw insert needs the role writer or above")
        for name in delta:
            if (field := concept.schema.fields.get(name)) and (field.internal or field.server_set):
                raise Invalid("field_server_set", f"{name} is set by the server", field=name)
        before = stored.payload if stored and not stored.retired else None
        payload = {**(before or {}), **delta}
        owner = concept.authz.owner
        if owner == "id":
            if row_id != actor.user_id and not actor.is_cluster_owner:
                raise Forbidden("row_write_refused", f"your row of {concept.id} has your user id")
        elif owner:
            payload[owner] = (before or {}).get(owner, actor.user_id)
        return Change(payload)

    return Write(concept_id, row_id, actor, change, {"kind": "raw"})


def engine_write(concept_id: str, row_id: str, delta: Payload, actor: Actor) -> Write:
    """A None in `delta` removes the field."""

    def change(_: Concept, stored: Stored | None) -> Change | None:
        before = stored.payload if stored and not stored.retired else None
        payload = {k: v for k, v in {**(before or {}), **delta}.items() if v is not None}
        return None if payload == before else Change(payload)

    return Write(concept_id, row_id, actor, change, {"kind": "engine"})


def onto_existing(write: Write) -> Write:
    """Refuses a colon in the id of a new row. A former mirror's rows keep their origin's ids."""

    def change(concept: Concept, stored: Stored | None) -> Change | None:
        if stored is None or stored.retired:
            short_id(concept.id, write.id)
        return write.change(concept, stored)

    return replace(write, change=change)


def _row_id(concept_id: str, value: Value) -> str:
    return short_id(concept_id, value.strip() if isinstance(value, str) else value, verbatim=True)


def _content_id(concept_id: str, payload: Payload) -> str:
    for name, value in payload.items():
        storable(value, name)
    return hashlib.sha256(encode_sorted([concept_id, payload])).hexdigest()


def _authored_time(value: Value) -> datetime | None:
    if is_blank(value):
        return None
    instant = parse_instant(value)
    if instant is None:
        raise Invalid("field_invalid", "createdAt must be an RFC 3339 time", field="createdAt")
    return instant
