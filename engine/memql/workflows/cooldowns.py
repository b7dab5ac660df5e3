"""The builtin by which a workflow does something at most once in a period, on any replica."""

import uuid
from datetime import timedelta
from typing import Final

from memql.coordination import claims
from memql.errors import Invalid
from memql.language.actors import Actor
from memql.language.values import Payload, Value, is_number, text
from memql.store.database import Database
from memql.workflows.context import current_step

LONGEST: Final = timedelta(days=3650)
MAX_CHARACTERS: Final = 250


async def claim_cooldown(db: Database, args: Payload, actor: Actor) -> Value:
    name, key, seconds = text(args.get("name")), text(args.get("key")), args.get("seconds", 0)
    if not (is_number(seconds) and 0 < seconds <= LONGEST.total_seconds()):
        message = f"seconds must be above 0, and at most {LONGEST.days} days"
        raise Invalid("argument_invalid", message, field="seconds")
    if len(name) + len(key) > MAX_CHARACTERS:
        message = f"name and key hold {MAX_CHARACTERS} characters together; hash() a long key"
        raise Invalid("argument_invalid", message, field="key")
    step = current_step.get()
    # Outside an installed bundle, a user's claims are their own: none can silence the bundle's.
    is_shared = actor.owns_every_domain or (step is not None and not step.is_personal)
    scoped_name = text(["" if is_shared else actor.user_id, name])
    claimant = step.operation if step else uuid.uuid4().hex
    return await claims.claim(db, scoped_name, key, claimant, timedelta(seconds=float(seconds)))
