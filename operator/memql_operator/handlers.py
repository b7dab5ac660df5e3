"""Kopf's part: it watches, and each event marks its kind as changed.

Only `on.event` handlers are used. Any other kind would add a finalizer, which outlives an
uninstall, or copy each spec into an annotation, which a large Bundle overflows.
"""

from collections.abc import Callable, Coroutine, Mapping
from functools import partial
from typing import Any

import kopf

from memql_operator.installation import ROLE_LABEL, Installation
from memql_operator.kube import Kind, matching
from memql_operator.snapshot import WATCHED, Namespace, selectors
from memql_operator.steps.jobs import STEP
from memql_operator.steps.runner import StepRunner


async def watch(
    installation: Installation,
    namespace: Namespace,
    steps: StepRunner,
    stop_work: Callable[[], object],
) -> None:
    """Returns when the process is told to stop. Kopf would first wait for our tasks to end."""
    registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
    settings.scanning.disabled = True  # a namespaced Role may not watch namespaces or CRDs
    settings.posting.enabled = False
    settings.process.ultimate_exiting_timeout = None
    settings.watching.connect_timeout = 10
    settings.watching.reconnect_backoff = 1
    settings.watching.server_timeout = 600
    settings.queueing.exit_timeout = 0
    kopf.on.login(registry=registry)(kopf.login_with_service_account)
    kopf.on.cleanup(registry=registry)(_calling(stop_work))

    async def pod_changed(labels: Mapping[str, str], **_: Any) -> None:
        if labels.get(ROLE_LABEL) == STEP:
            steps.pod_changed(labels)
        else:
            namespace.changed(Kind.POD)

    for kind in WATCHED:
        resource = (kind.api_version, kind.plural)
        handler, chosen = _calling(partial(namespace.changed, kind)), selectors(installation, kind)
        if kind is Kind.POD:  # Kopf keeps one watch for a kind
            handler, chosen = pod_changed, matching(installation.labels)
        kopf.on.event(*resource, registry=registry)(handler)
        if labels := chosen.get("labelSelector"):
            settings.watching.label_selectors[resource] = labels
        if fields := chosen.get("fieldSelector"):
            settings.watching.field_selectors[resource] = fields
    await kopf.operator(
        registry=registry, settings=settings, namespaces=[installation.namespace], standalone=True
    )


def _calling(action: Callable[[], object]) -> Callable[..., Coroutine[Any, Any, None]]:
    async def handler(**_: Any) -> None:  # async, or Kopf would run it in a thread
        action()

    return handler
