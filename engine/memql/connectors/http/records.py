"""Turns an API's records into a concept's, as one domain describes."""

from memql.connectors.http.selectors import selector
from memql.connectors.payloads import as_id, fitter
from memql.language.concepts import Concept
from memql.language.values import Payload, Value
from memql.resources.http_domain import HttpDomain
from memql.sync.contract import Gone, Permanent, Record, Ref, Rejected


def mapped_fields(domain: HttpDomain, concept: Concept) -> dict[str, str]:
    return domain.fields or {name: f'"{name}"' for name in concept.schema.fields}


class Mapper:
    def __init__(self, domain: HttpDomain, concept: Concept) -> None:
        self.domain = domain
        self._id = selector(domain.id)
        self._where = selector(domain.where) if domain.where else None
        self._gone = selector(domain.gone) if domain.gone else None
        self._fit = fitter(concept.schema.fields)
        self._fields = [
            (name, name.split("."), selector(expression))
            for name, expression in sorted(mapped_fields(domain, concept).items())
        ]

    def id(self, source: Value) -> str | None:
        try:
            return as_id(self._id(source))
        except Permanent:
            return None

    def belongs(self, source: Value) -> bool:
        """A record that the filter cannot judge belongs, so that `record` reports it."""
        try:
            return not self._where or bool(self._where(source))
        except Permanent:
            return True

    def is_deleted(self, source: Value) -> bool:
        return bool(self._gone and self._gone(source))

    def record(self, source: Value, row_id: str | None) -> Record | Gone | Rejected:
        """`Gone` if the origin shows it as deleted, or if it does not belong in the mirror."""
        concept = self.domain.concept
        if row_id is None:
            message = f"a record has no id at {self.domain.id}; fix the domain's id or record"
            return Rejected(concept, None, message, "id")
        try:
            if self.is_deleted(source) or (self._where and not self._where(source)):
                return self.gone(source, row_id)
        except Permanent as error:
            return Rejected(concept, row_id, str(error))
        payload, failures = self.payload(source)
        if failures:
            return Rejected(concept, row_id, *failures[0])
        return Record(concept, row_id, payload)

    def copy(self, source: Payload, ref: Ref) -> Record | Rejected:
        """A pushed row as its target has it: the fields that can be read, None where cleared."""
        theirs, failures = self.payload(source)
        if failures:
            return Rejected(ref.concept, ref.id, *failures[0])
        payload: Payload = {}
        for name, keys, _ in self._fields:
            if self.domain.fields or name in source:
                # Of an object that is mapped in part, the rest is taken to be as we sent it.
                payload.setdefault(keys[0], ref.known.get(keys[0]))
                if (value := look_up(theirs, name)) != look_up(payload, name):
                    place(payload, keys, value)
        return Record(ref.concept, ref.id, payload)

    def gone(self, source: Value, row_id: str) -> Gone:
        known, _ = self.payload(source)
        return Gone(self.domain.concept, row_id, known.get(self.domain.version_field or ""), known)

    def payload(self, source: Value) -> tuple[Payload, list[tuple[str, str]]]:
        """The fields that could be selected, and a message and name for each of the others."""
        payload: Payload = {}
        failures = []
        for name, keys, select in self._fields:
            try:
                if (value := select(source)) is not None:
                    place(payload, keys, value)
            except Permanent as error:
                failures.append((str(error), name))
        return self._fit(payload), failures


def place(holder: Payload, keys: list[str], value: Value) -> None:
    """Sets a nested key. Objects on the way are copied, since they may be the source's own."""
    for key in keys[:-1]:
        inner = holder.get(key)
        holder[key] = dict(inner) if isinstance(inner, dict) else {}
        holder = holder[key]
    holder[keys[-1]] = value


def look_up(value: Value, name: str) -> Value:
    for key in name.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value
