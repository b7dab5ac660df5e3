"""An answer or a file: the phase that lays out its parts, and the making of each."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePath
from typing import Final

import msgspec

from memql.effects.artifacts.records import Producer
from memql.errors import Invalid
from memql.language.program import resolve
from memql.language.values import Payload, Value, without_nulls
from memql.models.messages import Reply
from memql.spine import conversation
from memql.spine.conversation import Conversation
from memql.spine.execution import Execution, Operation
from memql.spine.plans import Classification, Outline, Part, Plan
from memql.spine.snapshot import DRAFT

MAX_PARTS: Final = 32
_WRITTEN: Final = ("answer", "section")
_FILE_NAME: Final = re.compile(r"\w[-\w .]{0,79}\.(md|txt|csv|json)")
"""A model may have chosen it, so it is no path, and nothing that a browser or a shell would run."""
_DATA: Final = {".csv": Reply.as_code, ".json": Reply.as_json}
"""How a reply is read for a file that a program is to open."""


async def lay_out(execution: Execution, kind: Classification, mode: str) -> Plan | str:
    """Runs the draft phase. Text says why what it laid out will not do."""
    parts: list[Part] = []

    async def facts(_: Payload) -> Value:
        return {
            "goal": execution.goal.statement,
            "mode": mode,
            "intent": kind.intent,
            "usesData": kind.uses_data,
            "file": kind.requires_file,
            "sectionable": kind.sectionable,
            "tools": [tool.name for tool in conversation.offered(execution).values()],
        }

    async def outline(args: Payload) -> Value:
        drawn = await execution.ask_for(Outline, args.get("prompt") or "planner.outlineFile", {})
        name = drawn.file_name if _FILE_NAME.fullmatch(drawn.file_name) else None
        is_data = PurePath(name or "").suffix in _DATA
        return {"fileName": name, "sections": [] if is_data else drawn.sections}

    async def append(args: Payload) -> Value:
        given = without_nulls(args)
        part = msgspec.convert(given, Part, strict=False)
        if fault := _fault_in(part, parts):
            raise Invalid("spine_invalid", f"spineDraftAppend: {fault}")
        if part.kind != "file":
            resolve("prompt", execution.recipes.program.prompts, part.prompt)
        parts.append(part)
        return True

    operations: dict[str, Operation] = {
        "spineDraftFacts": facts,
        "spineDraftOutline": outline,
        "spineDraftAppend": append,
    }
    await execution.recipes.run(DRAFT, {}, execution.scope(operations))
    if not any(part.kind in _WRITTEN for part in parts):
        return "the draft phase laid out neither an answer nor a section"
    if kind.requires_file and parts[-1].kind != "file":
        return "the goal asks for a file, and the draft phase laid out none"
    return Plan("answer", parts=parts)


def _fault_in(part: Part, earlier: list[Part]) -> str | None:
    if len(earlier) >= MAX_PARTS or (earlier and earlier[-1].kind == "file"):
        return f"there are at most {MAX_PARTS} parts, and none comes after the file"
    if part.kind == "file":
        written = [one.kind for one in earlier if one.kind in _WRITTEN]
        if PurePath(part.name).suffix in _DATA and written != ["answer"]:
            return "a .csv or .json file holds one answer, and no section"
        is_named = _FILE_NAME.fullmatch(part.name)
        return None if is_named else "a file needs a name that ends in .md, .txt, .csv or .json"
    if part.kind == "section" and not part.section:
        return "a section needs its heading, as `section`"
    return None if part.prompt else f"the {part.kind} needs a prompt"


async def carry_out(execution: Execution, plan: Plan) -> Payload:
    notes: list[str] = []
    written: list[str] = []
    read = _DATA.get(PurePath(plan.parts[-1].name).suffix, Reply.as_text)
    for part in plan.parts:
        if part.kind == "file":
            answer = "\n\n".join(written)
            return {"answer": answer, "file": await _store(execution, part.name, f"{answer}\n")}
        if part.kind == "research":
            notes.append(await _write(execution, part, notes, Reply.as_text))
        else:
            made = (await _write(execution, part, notes, read)).strip()
            written.append(f"## {part.section}\n\n{made}" if part.kind == "section" else made)
    return {"answer": "\n\n".join(written)}


async def _write(
    execution: Execution, part: Part, notes: list[str], read: Callable[[Reply], str]
) -> str:
    """The prompt is the system message, which never holds what came from a row."""
    facts = {"instruction": part.instruction, "section": part.section}
    request = execution.request(part.prompt, facts, role="system")
    asked = execution.request("planner.stateGoal", {"notes": notes}).messages
    request = replace(
        request, messages=[*request.messages, *asked], touches=conversation.touches(execution)
    )
    if part.kind == "section":
        part = msgspec.structs.replace(part, tools=[], grounded=False)
    return await Conversation(execution, part, read).hold(request)


async def _store(execution: Execution, name: str, content: str) -> Value:
    goal = execution.goal
    producer = Producer(execution.asker.user_id, str(goal.run), "file")

    async def put(_: str) -> Value:
        media_type = "text/markdown" if name.endswith(".md") else None
        kept = await execution.services.artifacts.put_bytes(
            producer, name, content.encode(), media_type, is_private=True
        )
        return {"name": name, "artifactId": kept.id, "size": kept.size, "sha256": kept.sha256}

    return await execution.act(f"file {name}", put)
