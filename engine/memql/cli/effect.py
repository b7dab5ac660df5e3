"""`memql effect`."""

from typing import Annotated

import typer

from memql.cli.output import (
    Before,
    Json,
    Limit,
    print_json,
    print_records,
    print_result,
    print_table,
)
from memql.cli.remote import call_builtin
from memql.language.values import parse_json, text

app = typer.Typer(help="See what was done to other systems, and resolve what is uncertain.")

EffectId = Annotated[str, typer.Argument(metavar="ID")]
COLUMNS = {
    "id": "id",
    "target": "target",
    "status": "status",
    "attempts": "attempts",
    "started": "startedAt",
}


@app.command("list")
def list_effects(
    status: Annotated[
        str | None, typer.Option(help="acting, uncertain, succeeded or failed.")
    ] = None,
    limit: Limit = 50,
    before: Before = None,
    as_json: Json = False,
) -> None:
    """Show effects, newest first.

    Example: memql effect list --status uncertain
    """
    effects = call_builtin("platform.listEffects", status=status, limit=limit, before=before)
    print_records(effects, as_json, COLUMNS)


@app.command()
def show(effect_id: EffectId, as_json: Json = False) -> None:
    """Show one effect, with its result or its cause, and a worker's output.

    Example: memql effect show 9b1c3f6a2d8e4b0718f9a4c27d105e00
    """
    effect = call_builtin("platform.showEffect", effectId=effect_id)
    if as_json:
        print_json(effect)
        return
    output = effect.pop("output", "")
    print_table(("field", "value"), ((name, text(effect[name])[:1000]) for name in effect))
    if output:
        print()
        print_table(("output",), ([line] for line in output.splitlines()))


@app.command()
def resolve(
    effect_id: EffectId,
    happened: Annotated[
        bool, typer.Option("--happened/--not-happened", help="What the other system shows.")
    ],
    result: Annotated[str | None, typer.Option(metavar="JSON", help="For its receipt.")] = None,
    as_json: Json = False,
) -> None:
    """Record whether an uncertain effect happened.

    Example: memql effect resolve 9b1c3f6a2d8e4b0718f9a4c27d105e00 --happened
    """
    given = None if result is None else parse_json(result)
    effect = call_builtin(
        "platform.resolveEffect", effectId=effect_id, happened=happened, result=given
    )
    print_result(effect, as_json, f"Recorded that {effect['target']} {effect['status']}.")
