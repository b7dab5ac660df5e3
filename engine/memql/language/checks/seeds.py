"""Seeds: rows that are written at each start, through the concept's own `create` mutation."""

from collections.abc import Mapping
from dataclasses import replace

from memql.errors import Invalid
from memql.language import ids, validation
from memql.language.checks.common import choice, common, template
from memql.language.concepts import Concept, Field, Type
from memql.language.constructs import Mutation, Seed
from memql.language.expressions.site import World
from memql.language.names import Declared
from memql.language.syntax import nodes, trees
from memql.language.values import Payload, Value


def check(
    world: World, declared: Declared, mutations: Mapping[str, Mutation]
) -> tuple[Seed, Mutation] | None:
    """Also gives the mutation, as one is made for a concept that has no `create<Concept>`."""
    per_user = choice(declared, "scope", ("global", "perUser")) == "perUser"
    arguments = _values(declared, declared.node.all(nodes.Entry))
    concept, text = _concept(world, declared), template(declared)
    if concept is None:
        return None
    if concept.data_state == "mirror":
        message = f"{concept.name} is a mirror, which only `{concept.data_origin}` may write"
        declared.refuse(declared.node.at, "seed_on_mirror", message)
    if per_user and "id" in arguments:
        message = "a perUser seed has no `id`: each row's is made from the seed's name and the user"
        declared.refuse(declared.node.at, "seed_invalid", message)
    id_argument = f"{concept.name}Id"
    mutation = _create(declared, concept, mutations)
    mutation = mutation or _plain_insert(world, declared, concept, id_argument)
    row_id = _row_id(declared, concept, arguments.pop("id", None))
    if per_user:
        row_id += "-"
    supplied = {id_argument: row_id}
    if per_user and "ownerUserId" in mutation.args.fields:
        supplied["ownerUserId"] = row_id
    if text is not None:
        arguments |= dict.fromkeys(_unfilled(mutation, supplied | arguments)[:1], text)
    try:
        mutation.args.validate(supplied | arguments)
    except Invalid as error:
        declared.warn(declared.node.at, "seed_invalid", f"it cannot be written: {error.message}")
    seed = Seed(declared.qualified, mutation.name, id_argument, row_id, arguments, per_user)
    return seed, mutation


def _create(
    declared: Declared, concept: Concept, mutations: Mapping[str, Mutation]
) -> Mutation | None:
    name = f"create{concept.name[0].upper()}{concept.name[1:]}"
    found = [
        mutations.get(f"{space}.{name}") for space in (declared.unit.namespace, concept.namespace)
    ]
    return next(
        (mutation for mutation in found if mutation and mutation.concept == concept.id), None
    )


def _row_id(declared: Declared, concept: Concept, written: Value) -> str:
    try:
        return ids.short_id(concept.id, written) or declared.name
    except Invalid as error:
        declared.refuse(declared.node.at, "seed_invalid", error.message)
        return declared.name


def _concept(world: World, declared: Declared) -> Concept | None:
    """Found by its name alone, in any domain, with the seed's own namespace first."""
    at = declared.node.subject or declared.node.at
    found = world.names.everywhere("concept", at.text)
    found = [d for d in found if d.unit.namespace == declared.unit.namespace] or found
    if len(found) == 1:
        return world.concepts[found[0]]
    why = world.names.why_missing(declared.unit, at.text, "concept")
    if found:
        why = f"several namespaces have a concept `{at.text}`: declare the seed in the one you mean"
    if why:
        declared.refuse(at, "signature_concept_unresolved", why)
    return None


def _values(declared: Declared, entries: list[nodes.Entry]) -> Payload:
    values: Payload = {}
    for entry in entries:
        if entry.name in values:
            declared.refuse(entry.at, "key_duplicate", f"`{entry.name}` is written twice: keep one")
        values[entry.name] = _value(declared, entry.value)
    return values


def _value(declared: Declared, expr: nodes.Expr) -> Value:
    match expr:
        case nodes.Map():
            return _values(declared, list(expr.entries))
        case nodes.List():
            return [_value(declared, item) for item in expr.items]
        case nodes.Literal() if expr.value is not None:
            return int(expr.value) if trees.whole_number(expr) is not None else expr.value
    declared.refuse(expr.at, "seed_invalid", "a seed's value is a string, a number or a bool")
    return None


def _unfilled(mutation: Mutation, given: Payload) -> list[str]:
    """The string arguments that the seed leaves out, the required ones first."""
    fields = [
        f for f in mutation.args.fields.values() if f.type.name == "string" and f.name not in given
    ]
    return [field.name for field in sorted(fields, key=lambda field: not field.required)]


def _plain_insert(world: World, declared: Declared, concept: Concept, id_argument: str) -> Mutation:
    stored = concept.schema.fields
    takes = {id_argument: Field(id_argument, Type("string"), required=True), **stored}
    mutation = Mutation(
        **common(world, declared),
        concept=concept.id,
        verb="insert",
        delta=lambda scope: {name: value for name, value in scope.args.items() if name in stored},
        id=lambda scope: scope.args[id_argument],
    )
    name = f"{declared.unit.namespace}.seed:{declared.name}"
    args = validation.schema(declared.name, takes, "argument")
    return replace(mutation, name=name, args=args, server_only=True)
