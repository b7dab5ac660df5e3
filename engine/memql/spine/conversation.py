"""The tool loop. What a model may call is fixed before it sees a row, so no row can add to it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Final

from memql.errors import Conflict, Invalid, MemqlError, TooLarge
from memql.language.models import CallHandler, Tool, WebhookHandler
from memql.language.scope import Scope
from memql.language.validation import storable
from memql.language.values import Payload, Value, as_plain, parse_json, text
from memql.models import tools
from memql.models.messages import Reply, Request, ToolCall, malformed
from memql.models.prompts import touched
from memql.spine import recovery
from memql.spine.execution import Execution
from memql.spine.plans import Part
from memql.spine.snapshot import FALLBACK
from memql.store.links import result_for_client
from memql.workflows.interpreter import Halt
from memql.workflows.journal import interrupts
from memql.workflows.runs import own_name

MAX_TOOLS: Final = 128
MAX_CALLS_PER_TURN: Final = 32
MAX_RESULT_CHARACTERS: Final = 24_000
_INCOMPLETE: Final = "There may be more than is shown here. Narrow the call, or say so."


def offered(execution: Execution, names: list[str] | None = None) -> dict[str, Tool]:
    found = tools.offered(execution.loaded.program, execution.asker, execution.reads_only)
    return {key: tool for key, tool in found.items() if names is None or _is_among(tool, names)}


def touches(execution: Execution) -> frozenset[str]:
    program = execution.loaded.program
    targets = (tools.target_of(program, tool) for tool in offered(execution).values())
    return touched(program, filter(None, targets))


class Conversation:
    def __init__(self, execution: Execution, part: Part, read: Callable[[Reply], str]) -> None:
        """`read` gives the text of the last reply, or raises if that will not do."""
        self._read_last = read
        self._execution = execution
        self._program = execution.loaded.program
        self._part = part
        self._tools = offered(execution, part.tools)
        self._needs_tool = part.grounded
        self._unmended: list[tuple[Tool, MemqlError]] = []
        """The failures of the last turn, and each failed change that has not been tried again."""

    async def hold(self, request: Request) -> str:
        """Gives the model's last word."""
        if self._needs_tool and not self._tools:
            message = "this goal needs a tool, and none is open to its asker"
            raise Conflict("tool_missing", f"{message}; declare a `tool` in a bundle")
        if len(self._tools) > MAX_TOOLS:
            message = f"a model is offered at most {MAX_TOOLS} tools; have the Spine name some"
            raise TooLarge("too_many_tools", message)
        described = [tools.described(name, tool) for name, tool in self._tools.items()]
        for _ in range(self._part.max_turns):
            request = replace(request, tools=described, needs_tool=self._needs_tool)
            reply = await self._execution.ask(request, self._read)
            if not reply.tool_calls:
                for _, failure in self._unmended:  # the model may well say that all is done
                    raise failure
                return self._read_last(reply)
            results = await self._take_turn(reply.tool_calls)
            request = replace(request, messages=[*request.messages, _said(reply), *results])
        message = f"the model was still calling tools after {self._part.max_turns} turns"
        raise Conflict("turns_exceeded", message)

    def _read(self, reply: Reply) -> Reply:
        """One bad call refuses the whole reply, before any of its calls is made."""
        reply.check()
        if not reply.tool_calls:
            if self._needs_tool:
                raise malformed("it called no tool, and this goal needs one")
            self._read_last(reply)
        if len(reply.tool_calls) > MAX_CALLS_PER_TURN:
            raise malformed(f"it calls more than {MAX_CALLS_PER_TURN} tools at once")
        for call in reply.tool_calls:
            if call.name not in self._tools:
                known = ", ".join(self._tools) or "none"
                message = f"the model called `{call.name[:64]}`, and its tools are: {known}"
                raise Invalid(recovery.TOOL_UNKNOWN, message)
            _written(call)
        return reply

    async def _take_turn(self, calls: list[ToolCall]) -> list[Payload]:
        """A call can mend only a failure that the model had heard of, so none of its own turn."""
        heard = [one for one in self._unmended if tools.changes_anything(self._program, one[0])]
        failed, results = [], []
        for call in calls:
            tool = self._tools[call.name]
            if tried_again := next((one for one in heard if one[0] is tool), None):
                heard.remove(tried_again)
            told = await self._serve(tool, _written(call))
            if isinstance(told, MemqlError):
                failed.append((tool, told))
                told = {"error": {"code": told.code, "message": told.message}}
            else:
                self._needs_tool = False
            results.append({"role": "tool", "tool_call_id": call.id, "content": text(told)})
        self._unmended = [*heard, *failed]
        return results

    async def _serve(self, tool: Tool, written: Payload) -> Payload | MemqlError:
        """What the model is to be told. After a failure, the fallback recipe chooses."""
        tried = []
        while True:
            try:
                return await self._use(tool, written)
            except MemqlError as error:
                if isinstance(error, Halt) or interrupts(error):
                    raise
                tried.append(tool)
                if (other := await self._fall_back(tried, error)) is None:
                    return error
                tool = other

    async def _fall_back(self, tried: list[Tool], error: MemqlError) -> Tool | None:
        """Another tool to give the same arguments, or None to report the failure to the model."""
        facts = recovery.described(error) | {"tool": tried[-1].name}
        choose = partial(self._execution.recipes.run, FALLBACK, facts, {})
        match await self._execution.once(f"fallback from {tried[-1].name}", choose):
            case {"act": "report"}:
                return None
            case {"act": "use", "tool": str(name)}:
                for other in self._tools.values():
                    if _is_among(other, [name]) and other not in tried:
                        return other
                raise error
            case {"act": "fail"}:
                raise error
        message = f"after {error.code}, the fallback recipe must return the act report, use or fail"
        raise Halt("spine_invalid", message)

    async def _use(self, tool: Tool, written: Payload) -> Payload:
        execution, goal, asker = self._execution, self._execution.goal, self._execution.asker
        known = {"goalId": str(goal.id), "runId": str(goal.run), "userId": asker.user_id}
        args = tools.arguments(tool, written, goal.input | known)
        if tools.is_guarded(tool):
            await execution.confirm(
                f"Use the tool {tool.name}", {"tool": tool.name, "arguments": args}
            )
        scope = Scope(args, asker, execution.store.ambient)
        if isinstance(tool.handler, WebhookHandler):
            capability, request = tools.request_of(
                tool.handler, scope, execution.services.destinations
            )
            send = partial(
                execution.services.perform, capability, request, actor=asker, surface=None
            )
            reply = await execution.act(f"webhook {tool.name}", lambda name: send(operation=name))
            return _bounded(reply, None)
        assert isinstance(tool.handler, CallHandler)
        call = tools.call_of(self._program, tool.handler, scope)
        result = as_plain(await execution.call(call.kind, call.target, call.args))
        return _bounded(result_for_client(execution.store.program.concepts, result), call.page_size)


def _is_among(tool: Tool, names: list[str]) -> bool:
    return tool.name in names or own_name(tool.name) in names


def _written(call: ToolCall) -> Payload:
    try:
        written = parse_json(call.arguments.strip() or "{}")
        storable(written, "arguments")
    except Invalid:
        written = None
    if not isinstance(written, dict):
        raise malformed(f"its arguments for {call.name} are not a JSON object")
    return written


def _said(reply: Reply) -> Payload:
    calls = [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": text(_written(call))},
        }
        for call in reply.tool_calls
    ]
    return {"role": "assistant", "content": reply.content or None, "tool_calls": calls}


def _bounded(result: Value, page_size: int | None) -> Payload:
    """A model that is shown a part is told so."""
    if not isinstance(result, list):
        if len(whole := text(result)) <= MAX_RESULT_CHARACTERS:
            return {"result": result}
        return {"result": whole[:MAX_RESULT_CHARACTERS], "incomplete": _INCOMPLETE}
    shown, room = [], MAX_RESULT_CHARACTERS
    for item in result[:page_size]:
        if (room := room - len(text(item)) - 1) < 0:
            break
        shown.append(item)
    is_whole = len(shown) == len(result) != page_size
    return {"result": shown} if is_whole else {"result": shown, "incomplete": _INCOMPLETE}
