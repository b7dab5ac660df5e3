"""A user's own automations: scheduled in their scope, and run with their authority."""

import asyncio
import functools
import hashlib
from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Final, cast

import msgspec

from memql.core import core_domains
from memql.errors import Forbidden, Invalid, MemqlError, NotFound, TooLarge
from memql.language import steps
from memql.language.actors import RANKS, Actor
from memql.language.checker import check
from memql.language.constructs import Automation, ScheduleTrigger
from memql.language.program import Program, per_program
from memql.language.syntax.parser import parse_file
from memql.language.values import Payload, Value, format_instant
from memql.resources.refusals import Refused
from memql.store.database import Database
from memql.store.limits import require_unlimited
from memql.store.programs import Loaded
from memql.store.sql import statements as named_sql
from memql.store.store import Store
from memql.workflows.call_graph import calls, statements
from memql.workflows.ports import admit_by_hand, is_author
from memql.workflows.runs import own_name

SQL = named_sql(__file__)
MAX_PER_USER: Final = 20
MAX_CHARACTERS: Final = 32_000


@dataclass(frozen=True)
class Installed:
    name: str
    cron: str
    source: str
    actor: Actor


async def active(db: Database) -> list[Installed]:
    """Authority is as it stands now: revoking the key stops one, and a demotion limits it."""
    found = []
    for name, cron, source, installer, role in await db.pool.fetch(SQL["active"]):
        actor = msgspec.convert(installer, Actor)
        if role and RANKS[role] < actor.rank:
            actor = replace(actor, role=role)
        found.append(Installed(name, cron, source, actor))
    return found


async def extended(loaded: Loaded, actor: Actor, source: str | None) -> Program:
    """The program with the user's automation in it, checked against what it now declares."""
    if source is None:
        return loaded.program
    verdict = await asyncio.to_thread(_verdicts(loaded), actor, source)
    if not isinstance(verdict, Program):
        raise verdict.with_traceback(None)
    return verdict


class Personal:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def install(self, args: Payload, actor: Actor) -> Value:
        """Installing a name again replaces it."""
        if actor.internal:
            raise Forbidden("user_required", "only a user can install an automation of their own")
        source = args["source"]
        automation = await asyncio.to_thread(_compile, self._store.programs.current, actor, source)
        assert isinstance(automation.trigger, ScheduleTrigger)
        cron, name = automation.trigger.cron, automation.name
        async with self._store.db.transaction() as connection:
            await connection.execute(SQL["lock"], actor.user_id)
            if await connection.fetchval(SQL["others"], actor.user_id, name) >= MAX_PER_USER:
                message = f"a user may have {MAX_PER_USER} automations; remove one first"
                raise TooLarge("too_many_automations", message)
            await connection.execute(SQL["install"], name, actor.user_id, cron, source, actor)
        return {"name": own_name(name), "automation": name, "schedule": cron}

    async def list(self, args: Payload, actor: Actor) -> Value:
        rows = await self._store.db.pool.fetch(SQL["list"], actor.owns_every_domain, actor.user_id)
        return [
            {"name": own_name(row["automation"]), **row, "installedAt": format_instant(row[-1])}
            for row in rows
        ]

    async def remove(self, args: Payload, actor: Actor) -> Value:
        user = args.get("user") or actor.user_id
        if user != actor.user_id and not actor.owns_every_domain:
            raise Forbidden("role_required", "only an owner removes another user's automation")
        if not await self._store.db.pool.fetchval(SQL["remove"], f"{_domain(user)}.{args['name']}"):
            raise NotFound("automation_unknown", f"{user} has no automation {args['name']}")
        return {"name": args["name"]}


def _domain(user_id: str) -> str:
    return "user_" + hashlib.sha256(user_id.encode()).hexdigest()[:16]


@per_program
def _verdicts(loaded: Loaded) -> Callable[[Actor, str], Program | MemqlError]:
    return functools.lru_cache(maxsize=4096)(functools.partial(_verdict, loaded))


def _verdict(loaded: Loaded, actor: Actor, source: str) -> Program | MemqlError:
    try:
        automation = _compile(loaded, actor, source)
    except MemqlError as refusal:
        return refusal
    installed = cast(Any, loaded.program.automations)  # a ChainMap writes to its first map alone
    return replace(loaded.program, automations=ChainMap({automation.name: automation}, installed))


def checked_automation(loaded: Loaded, user_id: str, source: str) -> tuple[Program, Automation]:
    """One automation from outside the program, in a domain of the user's own. It is slow."""
    if len(source) > MAX_CHARACTERS:
        raise TooLarge("source_too_large", f"an automation holds {MAX_CHARACTERS:,} characters")
    file, domain = parse_file(source), _domain(user_id)
    # A query, a mutation or a builtin of one's own would get round the gates on the installed ones.
    if not file.mistakes and [one.kind for one in file.declarations] != ["automation"]:
        raise Invalid("automation_source_invalid", "give imports and exactly one automation")
    checked = check(
        {**loaded.source.domains, domain: {"automations.memql": source}},
        core=core_domains(),
        connectors={name for c in loaded.program.concepts.values() for name in c.connectors},
    )
    if checked.program is None:
        raise Refused(checked.refusals)
    return checked.program, checked.program.automations[f"{domain}.{file.declarations[0].name}"]


def _compile(loaded: Loaded, actor: Actor, source: str) -> Automation:
    program, automation = checked_automation(loaded, actor.user_id, source)
    _admit(automation, actor)
    for call in calls(automation.body):
        if call.kind == "automation" and call.target != automation.name:
            admit_by_hand(program.automations[call.target], actor)
    return automation


def _admit(automation: Automation, actor: Actor) -> None:
    trigger = automation.trigger
    if not isinstance(trigger, ScheduleTrigger) or automation.disabled:
        message = 'your own automation needs @trigger(schedule="..."), and no @disabled'
        raise Invalid("automation_source_invalid", message)
    if trigger.node is not None:
        message = "only an installed bundle may take a node or a lease; remove node= and lease="
        raise Forbidden("trigger_node_placement", message)
    automation.args.validate({})
    for step in statements(automation.body):
        # No client can do either directly, and both set off work with the installation's authority.
        is_action = isinstance(step, steps.Call) and step.kind == "action"
        if (is_action or isinstance(step, steps.Publish)) and not is_author(actor):
            message = f"line {step.line}: an action or a publish needs the role developer or owner"
            raise Forbidden("role_required", message)
        if isinstance(step, steps.Publish):
            require_unlimited(actor, f"line {step.line}: a publish")
