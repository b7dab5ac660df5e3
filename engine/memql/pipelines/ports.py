"""How a run reaches the outside, other than through its commands."""

from collections.abc import Awaitable, Callable
from typing import TypeAlias

from memql.language.values import Payload
from memql.pipelines.records import Run
from memql.pipelines.steps import Outcome, Step

Report: TypeAlias = Callable[[Run], Awaitable[None]]
"""Publishes a run as it stands: once planned, when its workflow asks, and with its conclusion.

It must only note what is to be sent, since the run waits for it. Calls may overlap, and the last is
repeated if the driver dies in it.
"""

Notify: TypeAlias = Callable[[Run, Step, Payload], Awaitable[Outcome]]
"""Delivers the copy that the template wrote, and gives the step's receipt.

A successor calls it again for a step that has no receipt, so it must not send blindly. A
`MemqlError` that it raises is the step's outcome.
"""
