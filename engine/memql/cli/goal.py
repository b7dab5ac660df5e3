"""`memql goal`."""

from typing import TYPE_CHECKING, Annotated, Any, Final

import typer
from typer.core import TyperGroup

from memql.cli.call import read_arguments
from memql.cli.output import Before, Json, Limit, print_json, print_result, print_table, tell
from memql.cli.remote import POLL_SECONDS, call_builtin, read_patiently, remotely
from memql.language.values import Payload, text

if TYPE_CHECKING:
    from memql.client import Client

POLLS_BEFORE_HINT: Final = 12


class _StatementFirst(TyperGroup):
    """Whatever is not a command is a statement, for `ask`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        is_command = not args or args[0] in (*self.commands, "--help")
        return super().parse_args(ctx, args if is_command else ["ask", *args])


app = typer.Typer(cls=_StatementFirst, help="Ask for something in words, and follow it up.")

GoalId = Annotated[str, typer.Argument(metavar="ID")]
Pairs = list[str] | None


@app.command()
def ask(
    statement: str,
    given: Annotated[
        Pairs, typer.Option("--input", "-i", metavar="K=V", help="V is JSON, or else text.")
    ] = None,
    ceilings: Annotated[
        Pairs, typer.Option("--ceiling", metavar="K=V", help="Such as maxModelCalls=5.")
    ] = None,
    spine: Annotated[str | None, typer.Option(help="Such as reuseOnly.")] = None,
    wait: Annotated[bool, typer.Option(help="Show its progress, and then its result.")] = True,
    as_json: Json = False,
) -> None:
    """Make a goal. The word `ask` may be left out. It exits with 1 unless the goal succeeds.

    Example: memql goal "list the sold-out products and draft a reorder note"
    """
    args = {"input": read_arguments(given), "ceilings": read_arguments(ceilings)}
    made = call_builtin("work.createGoal", statement=statement, spine=spine, **args)
    if wait:
        tell(f"Goal {made['goalId']}")
        _follow(made["goalId"], as_json)
    elif as_json:
        print_json(made)
    else:
        print(made["goalId"])


@app.command("list")
def list_goals(
    status: Annotated[
        str | None, typer.Option(help="compiling, running, waiting, succeeded, failed, cancelled.")
    ] = None,
    limit: Limit = 50,
    before: Before = None,
    as_json: Json = False,
) -> None:
    """Show goals, newest first.

    Example: memql goal list --status waiting
    """
    goals = call_builtin("work.listGoals", status=status, limit=limit, before=before)
    if as_json:
        print_json(goals)
    else:
        fields = ("goalId", "user", "status", "route", "createdAt")
        rows = ([*map(goal.get, fields), goal.get("statement", "")[:60]] for goal in goals)
        print_table(("id", "user", "status", "route", "created", "statement"), rows)


@app.command()
def show(
    goal_id: GoalId,
    wait: Annotated[bool, typer.Option("--wait", help="Follow it to its end.")] = False,
    as_json: Json = False,
) -> None:
    """Show one goal: its steps so far, what it has used, and its result.

    Example: memql goal show 0b6f2c1e-5a44-4d0b-9a53-6c1f0e7d2a19 --wait
    """
    if wait:
        return _follow(goal_id, as_json)
    goal = call_builtin("work.showGoal", goalId=goal_id)
    if not as_json:
        for step in goal.get("progress", ()):
            tell(_line(step))
    return _report(goal, as_json)


@app.command()
def cancel(goal_id: GoalId, as_json: Json = False) -> None:
    """Stop a goal. What it has written stays.

    Example: memql goal cancel 0b6f2c1e-5a44-4d0b-9a53-6c1f0e7d2a19
    """
    goal = call_builtin("work.cancelGoal", goalId=goal_id)
    print_result(goal, as_json, f"Cancelled goal {goal['goalId']}.")


def _follow(goal_id: str, as_json: bool) -> None:
    try:
        goal = remotely(lambda client: _until_closed(client, goal_id))
    except KeyboardInterrupt:
        tell(f"It goes on. To stop it: memql goal cancel {goal_id}")
        raise
    _report(goal, as_json)
    if goal["status"] != "succeeded":
        raise typer.Exit(1)


async def _until_closed(client: "Client", goal_id: str) -> Payload:
    import asyncio

    told: set[tuple[str, str]] = set()
    polls = 0
    while True:
        goal = await read_patiently(client, "work.showGoal", goalId=goal_id)
        for step in goal.get("progress", ()):
            if (news := (step["key"], _line(step))) not in told:
                told.add(news)
                tell(news[1])
        if goal["state"] == "closed":
            return goal
        polls += 1
        if goal["state"] == "open" and polls == POLLS_BEFORE_HINT:
            tell("  waiting for an engine with the role planner")
        await asyncio.sleep(POLL_SECONDS)


def _line(step: Payload) -> str:
    name, detail = step["step"], step.get("detail")
    if name.startswith("approval ") and step["status"] == "running":
        detail = f"waiting; see `memql approval show {name.split()[1]}`, then approve or reject it"
    if "cause" in step:
        name, detail = f"recovery chose to {detail}", step["cause"]
    line = detail if name == "note" else f"{name}: {detail}" if detail else name
    return _without_controls(f"  {line or name}".replace("\n", " "))


def _report(goal: Payload, as_json: bool) -> None:
    if as_json:
        print_json(goal)
        return
    usage, result = goal["usage"], goal.get("result") or {}
    cost = f", at a cost of {text(usage['cost'])}" if usage["cost"] else ""
    spent = f"model calls: {usage['modelCalls']}, tokens: {usage['tokens']:,}{cost}"
    tell(f"{goal['status'].capitalize()} after {usage['wallClockMs'] / 1000:.1f} s ({spent}).")
    if error := goal.get("error"):
        tell(
            _without_controls(
                f"error: {error.get('message', 'only its asker sees why')} [{error['code']}]"
            )
        )
    if isinstance(result.get("answer"), str):
        print(_without_controls(result["answer"]))
    elif result:
        print_json(result["answer"])
    if file := result.get("file"):
        tell(f"Stored as {file['name']}: memql artifact get {file['artifactId']}")


def _without_controls(said: str) -> str:
    """A row can put escape sequences in a model's mouth, and a terminal would obey them."""
    controls = {*range(32), *range(127, 160)} - {ord("\n"), ord("\t")}
    return said.translate(dict.fromkeys(controls))
