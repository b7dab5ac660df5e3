"""What only the whole program shows: which body can reach which, by a call or by an event."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from memql.language import graphs
from memql.language.checks.automations import Workflow
from memql.language.checks.common import check_undeclared, left_out
from memql.language.checks.partial import cannot_pass, literals
from memql.language.constructs import (
    Automation,
    Construct,
    EventTrigger,
    Mutation,
    ScheduleTrigger,
    WriteTrigger,
)
from memql.language.names import Declared
from memql.language.syntax import nodes
from memql.language.topics import has_wildcard, row_topic, topic_matches
from memql.language.values import Payload


@dataclass(frozen=True)
class Flow:
    workflows: Mapping[Declared, Workflow]
    constructs: Mapping[Declared, Construct]
    written: Mapping[Declared, list[nodes.Entry]]
    """For each mutation, what it writes to the payload."""

    def check(self) -> None:
        calls = {
            declared: [target for _, target in workflow.body.calls if target in self.workflows]
            for declared, workflow in self.workflows.items()
        }
        self._check_call_cycles(calls)
        self._check_before_write(calls)
        self._check_event_cycles(calls)
        self._check_leases()
        for declared, workflow in self.workflows.items():
            for call, target in workflow.body.calls:
                self._check_arguments(declared, call, self.constructs[target])

    def _automations(self) -> dict[Declared, Automation]:
        return {
            declared: construct
            for declared, construct in self.constructs.items()
            if isinstance(construct, Automation) and not construct.disabled
        }

    def _check_arguments(self, caller: Declared, call: nodes.Call, target: Construct) -> None:
        """The language makes these errors at run time, so here they are only warnings."""
        check_undeclared(call, target, caller.warn)
        if missing := left_out(call, target):
            message = f"{call.name} also needs {missing}, so this call fails"
            caller.warn(call.at, "call_arguments", message)

    def _check_call_cycles(self, calls: Mapping[Declared, list[Declared]]) -> None:
        for cycle in graphs.cycles(calls):
            if cycle[0].kind == "logic":
                message = f"its calls lead back to it ({_listed(cycle)}): use a `for`, or split it"
                cycle[0].refuse(cycle[0].node.at, "call_cycle", message)

    def _check_before_write(self, calls: Mapping[Declared, list[Declared]]) -> None:
        writers: set[Declared] = set()
        for component in graphs.components(calls):
            called = [target for d in component for _, target in self.workflows[d].body.calls]
            if any(target in writers or target.kind not in ("query", "logic") for target in called):
                writers.update(component)
        for declared, automation in self._automations().items():
            if isinstance(automation.trigger, WriteTrigger):
                for call, target in self.workflows[declared].body.calls:
                    if target in writers:
                        message = (
                            f"{call.name} can reach a mutation or a builtin, and this only reads"
                        )
                        declared.refuse(call.at, "before_write_writes", message)

    def _check_leases(self) -> None:
        """Bundles may share a lease, so long as it stays with one role."""
        holders: dict[str, dict[str, tuple[Declared, ScheduleTrigger]]] = {}
        for declared, automation in self._automations().items():
            trigger = automation.trigger
            if isinstance(trigger, ScheduleTrigger) and trigger.lease:
                by_domain = holders.setdefault(trigger.lease, {})
                holder, _ = by_domain.setdefault(automation.domain, (declared, trigger))
                first, placed = next(iter(by_domain.values()))
                if holder is not declared or placed.node != trigger.node:
                    message = f"{first.qualified} has the lease `{trigger.lease}`: name another"
                    declared.refuse(declared.at("trigger"), "trigger_node_placement", message)

    def _check_event_cycles(self, calls: Mapping[Declared, list[Declared]]) -> None:
        """No event leads to a `@loop` automation here, so any cycle that remains has none."""
        listeners: dict[str, list[Declared]] = {}
        adjusted: dict[str, list[str]] = {}
        for declared, automation in self._automations().items():
            trigger = automation.trigger
            if isinstance(trigger, EventTrigger) and "loop" not in declared.notes:
                listeners.setdefault(trigger.topic, []).append(declared)
            elif isinstance(trigger, WriteTrigger):
                adjusted.setdefault(trigger.concept, []).extend(self.workflows[declared].body.sets)
        patterns = [topic for topic in listeners if has_wildcard(topic)]
        heard = {
            declared: [
                (pattern, known)
                for topic, known in self._events(workflow, adjusted)
                for pattern in [topic, *[p for p in patterns if topic_matches(p, topic)]]
            ]
            for declared, workflow in self.workflows.items()
        }
        # Filters are costly to judge, so first find what would be a cycle without them.
        unfiltered: dict[Declared | str, Sequence[Declared | str]] = {
            **{d: [*calls[d], *[pattern for pattern, _ in heard[d]]] for d in self.workflows}
        }
        unfiltered.update(listeners.items())
        for suspects in graphs.cycles(unfiltered):
            inside = set(suspects)
            fires = {
                declared: [
                    listener
                    for pattern, known in heard[declared]
                    for listener in listeners.get(pattern, ())
                    if listener in inside and not self._is_filtered_out(listener, known)
                ]
                for declared in suspects
                if isinstance(declared, Declared)
            }
            _refuse_event_cycles(calls, fires)

    def _is_filtered_out(self, listener: Declared, known: Payload) -> bool:
        workflow = self.workflows[listener]
        return bool(workflow.filter and cannot_pass(workflow.body.site, workflow.filter, known))

    def _events(
        self, workflow: Workflow, adjusted: Mapping[str, list[str]]
    ) -> list[tuple[str, Payload]]:
        """Each topic that the body itself can emit, with the values that are sure to be in it."""
        events = [(topic, literals(entries, {})) for topic, entries in workflow.body.published]
        for call, target in workflow.body.calls:
            mutation = self.constructs[target]
            if not isinstance(mutation, Mutation):
                continue
            unsure = {name for names in mutation.merge.values() for name in names}
            unsure.update(adjusted.get(mutation.concept, ()))
            given = {entry.name: entry.value for entry in call.arguments}
            sure = [entry for entry in self.written[target] if entry.name not in unsure]
            known = {} if mutation.scrub_pii else literals(sure, given)
            if mutation.verb == "update":
                events.append((row_topic("updated", mutation.concept), known))
                known = known | {"firstVersion": False}
            events.append((row_topic("created", mutation.concept), known))
        return events


def _refuse_event_cycles(
    calls: Mapping[Declared, list[Declared]], fires: Mapping[Declared, list[Declared]]
) -> None:
    for cycle in graphs.cycles({declared: calls[declared] + fires[declared] for declared in fires}):
        fired = {listener for member in cycle for listener in fires.get(member, ())}
        if first := next((member for member in cycle if member in fired), None):
            message = (
                f"what it writes or publishes can start it again ({_listed(cycle)}): narrow its "
                "@filter, or permit that with `@loop(maxDepth=..., until=row => ...)`"
            )
            first.refuse(first.at("trigger"), "loop_cycle", message)


def _listed(cycle: list[Declared]) -> str:
    return " -> ".join(member.name for member in [*cycle[:10], cycle[0]])
