"""The executors of the `datasync*` builtins and `dataOrigins`."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Final, TypeAlias

from memql.errors import Conflict, Forbidden, Invalid, NotFound
from memql.language.actors import Actor
from memql.language.concepts import MEMQL, Concept
from memql.language.ids import short_id
from memql.language.values import Payload, Value
from memql.store.listing import limit_of
from memql.store.store import Store
from memql.store.writer import Transaction
from memql.sync import domains, health, holds, jobs, moves, outbox, staging, timeline
from memql.sync.contract import concepts_naming

Executor: TypeAlias = Callable[[Payload, Actor], Awaitable[Value]]

ENTRY: Final = "v1:platform:outboxEntry"
LISTED: Final = 1000
MOST_LISTED: Final = 1_000_000


class Builtins:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._db = store.db
        verbs: dict[str, Executor] = {
            "Status": self._status,
            "StartBackfill": self._start_backfill,
            "StartReconcile": self._start_reconcile,
            "Job": self._job,
            "SetSyncPaused": self._set_paused,
            "ListRejected": self._list_rejected,
            "ListOutbox": self._list_outbox,
            "RetryOutboxEntry": self._retry,
            "DiscardOutboxEntry": self._discard,
            "DispatchInbound": self._dispatch,
            "RequeueInbound": self._requeue,
            "MoveCheck": self._move_check,
            "RestoreStatus": self._restore_status,
            "ReleaseDelivery": self._release,
        }
        self.executors = {f"datasync{verb}": _for_owners(run) for verb, run in verbs.items()}
        self.executors["dataOrigins"] = self._origins

    async def _origins(self, args: Payload, actor: Actor) -> Value:
        return [
            {
                "conceptId": concept.id,
                "dataState": concept.data_state,
                "origin": concept.data_origin,
                "mirroredTo": list(concept.mirrored_to),
                "connectors": sorted(concept.connectors),
            }
            for _, concept in sorted(self._store.program.concepts.items())
        ]

    async def _status(self, args: Payload, actor: Actor) -> Value:
        if connector := args.get("connector"):
            self._concepts(args)
        concepts = self._store.program.concepts.values()
        named = {name for concept in concepts for name in concept.connectors}
        return [self._shown(d) for d in await self._health({connector} if connector else named)]

    async def _start_backfill(self, args: Payload, actor: Actor) -> Value:
        return await self._start(
            args, self._mirrors, jobs.Order("backfill", bool(args.get("restart")))
        )

    async def _start_reconcile(self, args: Payload, actor: Actor) -> Value:
        dry_run, force = bool(args.get("dryRun")), bool(args.get("force"))
        order = jobs.Order("reconcile", dry_run=dry_run, force=force)
        return await self._start(args, self._concepts, order)

    async def _start(
        self, args: Payload, choose: Callable[[Payload], list[Concept]], order: jobs.Order
    ) -> Value:
        connector = args["connector"]

        async def place(transaction: Transaction) -> list[int]:
            concepts = choose(args)  # behind the fence, where no origin can move
            if connector not in transaction.loaded.source.connectors:
                raise Conflict("connector_unbound", f"there is no Connector {connector}; apply one")
            await domains.register(transaction, connector)
            transaction.topics.add(jobs.topic(connector))
            return [
                await jobs.place(transaction.connection, connector, c.id, order) for c in concepts
            ]

        return [await jobs.show(self._db, job) for job in await self._store.transact(place)]

    async def _job(self, args: Payload, actor: Actor) -> Value:
        return await jobs.show(self._db, int(args["jobId"]))

    async def _set_paused(self, args: Payload, actor: Actor) -> Value:
        connector, paused = args["connector"], args["paused"]
        concepts = {concept.id for concept in self._concepts(args)}
        await domains.set_paused(self._store, connector, concepts, paused)
        await self._audit("sync_paused" if paused else "sync_resumed", actor, args)
        switched = [d for d in await self._health([connector]) if d.concept_id in concepts]
        for domain in switched:
            await timeline.record(self._store, domain)
        return [self._shown(domain) for domain in switched]

    async def _list_rejected(self, args: Payload, actor: Actor) -> Value:
        concepts = [concept.id for concept in self._concepts(args)]
        return await health.set_aside(self._db, args["connector"], concepts, LISTED)

    async def _list_outbox(self, args: Payload, actor: Actor) -> Value:
        limit = limit_of(args, LISTED, MOST_LISTED)
        return await outbox.entries(self._db, _selection(args), args.get("status"), limit)

    async def _retry(self, args: Payload, actor: Actor) -> Value:
        counts = await outbox.retry(self._store, _dead_letters(args))
        await self._audit("outbox_retried", actor, args | counts)
        return counts

    async def _discard(self, args: Payload, actor: Actor) -> Value:
        counts = await outbox.discard(self._db, _dead_letters(args), args.get("reason") or None)
        await self._audit("outbox_discarded", actor, args | counts)
        return counts

    async def _dispatch(self, args: Payload, actor: Actor) -> Value:
        request_id = short_id(staging.CONCEPT, args["inboundRequestId"])
        return {"connector": await staging.route(self._store, request_id)}

    async def _requeue(self, args: Payload, actor: Actor) -> Value:
        self._concepts({"connector": args["source"]})
        return {"requeued": await staging.requeue(self._store, args["source"])}

    async def _move_check(self, args: Payload, actor: Actor) -> Value:
        concept = self._store.concept(args["conceptId"])
        await self._health(concept.connectors)
        return await moves.check(self._db, concept, args.get("to") or MEMQL)

    async def _restore_status(self, args: Payload, actor: Actor) -> Value:
        return await holds.status(self._db)

    async def _release(self, args: Payload, actor: Actor) -> Value:
        concepts, discard = [c.id for c in self._concepts(args)], bool(args.get("discard"))
        done = await holds.release(self._store, args["connector"], concepts, discard)
        if done["released"]:
            await self._audit("delivery_released", actor, args | done)
        return done

    def _concepts(self, args: Payload) -> list[Concept]:
        """The one that `conceptId` names, or all of the connector's."""
        connector, wanted = args["connector"], args.get("conceptId")
        named = concepts_naming(connector, self._store.program)
        if not named:
            message = f"no concept names the connector {connector}; memql sync status lists those"
            raise NotFound("connector_unknown", message + " in use")
        if wanted and wanted not in named:
            message = f"{connector} does not sync {wanted}; it syncs {', '.join(sorted(named))}"
            raise NotFound("concept_unknown", message)
        return [named[wanted]] if wanted else [named[key] for key in sorted(named)]

    def _mirrors(self, args: Payload) -> list[Concept]:
        mirrors = [concept for concept in self._concepts(args) if concept.data_state == "mirror"]
        if not mirrors:
            message = "only a mirror is backfilled; to check what is pushed, use reconcile"
            raise Invalid("not_a_mirror", message)
        return mirrors

    async def _health(self, connectors: Iterable[str]) -> list[health.DomainHealth]:
        """Of every domain that the program has, whether or not a drain has ever served it."""
        names = sorted(connectors)

        async def register(transaction: Transaction) -> None:
            for name in names:
                await domains.register(transaction, name)

        await self._store.transact(register)
        return [domain for domain in await health.read(self._db) if domain.connector in names]

    def _shown(self, domain: health.DomainHealth) -> Payload:
        state_id = domains.state_id(domain.connector, domain.concept_id, domain.direction)
        shown = {"id": state_id, **domain.as_json()}
        if domain.connector not in self._store.programs.current.source.connectors:
            shown["lastError"] = f"there is no Connector {domain.connector}; apply one"
        return shown

    async def _audit(self, action: str, actor: Actor, detail: Payload) -> None:
        concept, entry = detail.get("conceptId") or "", detail.get("entryId") or ""
        await self._store.audit(action, actor, concept, entry, detail)


def _for_owners(executor: Executor) -> Executor:
    """The gate is here, and not on the declaration, since any bundle can declare an executor."""

    async def gated(args: Payload, actor: Actor) -> Value:
        if not (actor.is_cluster_owner or actor.internal):
            raise Forbidden("role_required", "operating data sync needs the role owner")
        return await executor(args, actor)

    return gated


def _selection(args: Payload) -> outbox.Selection:
    entry_id = short_id(ENTRY, args.get("entryId")) or None
    return outbox.Selection(args.get("connector") or None, args.get("conceptId") or None, entry_id)


def _dead_letters(args: Payload) -> outbox.Selection:
    selection = _selection(args)
    if bool(selection.entry_id) == bool(args.get("all")):
        raise Invalid("argument_invalid", "give either an entry's id or all", field="entryId")
    return selection
