"""A prompt as the text that is sent, and the rows that it may come to hold."""

from collections.abc import Iterable

from memql.errors import Invalid
from memql.language import templates
from memql.language.concepts import Schema
from memql.language.constructs import Automation, Construct, EventTrigger, Mutation, Query
from memql.language.models import Prompt
from memql.language.program import Program
from memql.language.values import MISSING, Payload, without_nulls
from memql.workflows.call_graph import call_graph


def rendered(prompt: Prompt, data: Payload) -> str:
    data = with_defaults(prompt.args, data)
    prompt.args.validate(data)
    try:
        text = templates.render(prompt.template, data).strip()
    except Invalid as error:
        raise type(error)(error.code, f"prompt {prompt.name}: {error.message}") from None
    if not text:
        raise Invalid("prompt_empty", f"prompt {prompt.name} says nothing; see its @templateFile")
    return text


def with_defaults(schema: Schema, given: Payload) -> Payload:
    """A null counts as not given."""
    defaults = {
        n: field.default for n, field in schema.fields.items() if field.default is not MISSING
    }
    return defaults | without_nulls(given)


def touched(program: Program, entries: Iterable[Construct]) -> frozenset[str]:
    """The concepts that these can read, write or be triggered by, at any depth."""
    found = set()
    for construct in {one for entry in entries for one in call_graph(program, entry)}:
        match construct:
            case Query() | Mutation():
                found.add(construct.concept)
            case Automation(trigger=EventTrigger(topic=topic)):
                found.update(name for name in program.concepts if topic.endswith(f".{name}"))
    return frozenset(found)
