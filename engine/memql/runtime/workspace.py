"""Does for files on disk what the operator does for resources in a cluster."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

import watchfiles

from memql.language.diagnostics import Refusal
from memql.pipelines import declared
from memql.pipelines.runs import Runs
from memql.resources import manifests
from memql.resources.refusals import Refused
from memql.runtime.admission import Admission, admit
from memql.runtime.secrets import GivenSecrets
from memql.store import keys
from memql.store.database import Database
from memql.store.programs import activate

WATCHED = (".memql", ".tmpl", *manifests.YAML, *manifests.SETTINGS_FILES)


class Workspace:
    def __init__(self, paths: Sequence[Path]) -> None:
        """Raises `Refused` unless everything under the paths is accepted."""
        self._paths = paths
        self._found = manifests.load(paths)
        self.admission = admit(None, self._found.bundles, self._found.connectors)
        key_refusals, _ = self._found.key_faults(self._found.declared_keys().refusals)
        pipeline_refusals, _ = declared.judge(self._found, self.admission.program)
        if refusals := [*_refusals(self.admission), *key_refusals, *pipeline_refusals]:
            raise Refused(refusals)
        self.secrets = GivenSecrets(self._found.connectors, self._found.secrets)

    async def activate(self, db: Database) -> list[Refusal]:
        """Says why any declared key does not work."""
        outcomes = await keys.declare(db, self._found.declared_keys())
        await activate(db, self.admission.source, self.admission.program)
        faults = {name: found for name, found in outcomes.items() if isinstance(found, Refusal)}
        refusals, warnings = self._found.key_faults(faults)
        return [*refusals, *warnings]

    async def declare_pipelines(self, runs: Runs) -> list[Refusal]:
        """One that is refused is declared all the same, so that its runs fail and do not pass."""
        await declared.declare(self._found, runs)
        refusals, warnings = declared.judge(self._found, self.admission.program)
        return [*refusals, *warnings]

    async def reload(self, db: Database) -> Sequence[Refusal]:
        """What is refused keeps its last accepted source."""
        try:
            found = await asyncio.to_thread(manifests.load, self._paths)
            self.admission = await asyncio.to_thread(
                admit, self.admission.source, found.bundles, found.connectors
            )
        except Refused as refused:
            return refused.refusals
        self.secrets.specs, self.secrets.secrets = found.connectors, found.secrets
        self._found = found
        return [*await self.activate(db), *_refusals(self.admission)]

    async def saves(self) -> AsyncIterator[None]:
        """Yields once when it is watching, so that no save is missed, and then after each save."""
        # An editor that saves by renaming would end a watch on the file itself.
        folders = {path if path.is_dir() else path.parent for path in self._paths}
        is_first = True
        async for changes in watchfiles.awatch(
            *folders,
            watch_filter=self._is_source,
            rust_timeout=500,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            if changes or is_first:
                is_first = False
                yield

    def _is_source(self, _: watchfiles.Change, changed: str) -> bool:
        path = Path(changed).resolve()
        given = any(path.is_relative_to(each.resolve()) for each in self._paths)
        return given and changed.endswith(WATCHED)


def _refusals(admission: Admission) -> list[Refusal]:
    found = (*admission.refusals.values(), *admission.connector_refusals.values())
    return [refusal for refusals in found for refusal in refusals]
