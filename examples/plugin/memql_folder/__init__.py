"""A connector for folders of JSON files: one folder for each concept, one file for each row."""

import asyncio
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import quote, unquote

from memql.errors import Invalid
from memql.language.concepts import Concept
from memql.language.values import parse_json
from memql.resources.connector import ConnectorSpec
from memql.sync.contract import (
    Connector,
    ConnectorError,
    ConnectorType,
    Domain,
    Entry,
    Gone,
    Outage,
    Page,
    Pushed,
    Record,
    Ref,
    Rejected,
)

PAGE_SIZE = 500


class FolderType(ConnectorType):
    def domains(self, spec: ConnectorSpec, concepts: Mapping[str, Concept]) -> Sequence[Domain]:
        return [Domain(concept, reconcile_every=timedelta(minutes=1)) for concept in concepts]

    def problems(self, spec: ConnectorSpec, concepts: Mapping[str, Concept]) -> Sequence[str]:
        if isinstance((spec.settings or {}).get("path"), str):
            return []
        return ["settings.path is missing; name the folder that holds the files"]

    def bind(
        self,
        name: str,
        spec: ConnectorSpec,
        secret: Mapping[str, str],
        concepts: Mapping[str, Concept],
    ) -> Connector:
        root = Path(str((spec.settings or {})["path"]))
        return Folders({concept.id: root / concept.name for concept in concepts.values()})


class Folders(Connector):
    def __init__(self, folders: Mapping[str, Path]) -> None:
        self._folders = folders

    async def list(self, concept: str, cursor: str | None, since: datetime | None) -> Page:
        return await asyncio.to_thread(self._page, concept, cursor or "")

    def can_get(self, concept: str) -> bool:
        return True

    async def get(self, refs: Sequence[Ref]) -> Sequence[Record | Gone | Rejected]:
        return await asyncio.to_thread(lambda: [self._read(ref.concept, ref.id) for ref in refs])

    def push_batch(self, concept: str) -> int:
        return 50

    async def push(self, entries: Sequence[Entry]) -> Sequence[Pushed | ConnectorError]:
        return await asyncio.to_thread(lambda: [self._write(entry) for entry in entries])

    def _page(self, concept: str, after: str) -> Page:
        ids = (unquote(file.stem) for file in self._folder(concept).glob("*.json"))
        page = sorted(row_id for row_id in ids if row_id > after)[:PAGE_SIZE]
        return Page([self._read(concept, row_id) for row_id in page], page[-1] if page else None)

    def _read(self, concept: str, row_id: str) -> Record | Gone | Rejected:
        try:
            content = parse_json(self._file(concept, row_id).read_bytes())
        except FileNotFoundError:
            return Gone(concept, row_id)
        except Invalid as error:
            return Rejected(concept, row_id, error.message)
        if not isinstance(content, dict):
            return Rejected(concept, row_id, "the file must hold a JSON object")
        return Record(concept, row_id, {k: v for k, v in content.items() if v is not None})

    def _write(self, entry: Entry) -> Pushed | ConnectorError:
        """Safe to repeat, as every push must be: an entry is delivered at least once."""
        file = self._file(entry.concept, entry.row_id)
        try:
            if entry.action == "retire":
                file.unlink(missing_ok=True)
            else:
                draft = file.with_suffix(".draft")
                draft.write_bytes(entry.payload_json)
                draft.replace(file)
        except OSError as error:
            return ConnectorError(f"cannot write {file}: {error.strerror}")
        return Pushed()

    def _file(self, concept: str, row_id: str) -> Path:
        return self._folder(concept) / f"{quote(row_id, safe='')}.json"

    def _folder(self, concept: str) -> Path:
        """A folder that is not mounted must not read as one whose files were all deleted."""
        folder = self._folders[concept]
        if not folder.is_dir():
            raise Outage(f"there is no folder {folder}; create or mount it")
        return folder
