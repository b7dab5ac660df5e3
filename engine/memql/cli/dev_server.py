"""What `memql dev` runs, and what it tells the person watching."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

import typer
from pydantic import SecretStr

from memql.api.server import listening
from memql.cli.output import print_json, print_table, tell
from memql.coordination.services import supervise
from memql.errors import Invalid
from memql.language.diagnostics import Refusal, render
from memql.resources.refusals import Refused
from memql.roles import ROLES
from memql.runtime.engine import Engine
from memql.runtime.settings import Settings
from memql.runtime.workspace import Workspace
from memql.store.database import Database, explain
from memql.store.embedded import embedded_postgres
from memql.store.keys import new_key
from memql.store.migrate import migrate
from memql.store.programs import Loaded
from memql.store.views import reader
from memql.store.views.builder import Builder


class DevServer:
    def __init__(
        self, paths: Sequence[Path], settings: Settings, data: Path, as_json: bool
    ) -> None:
        try:
            self._workspace = Workspace(paths)
        except Refused as refused:
            _show(refused.refusals)
            raise typer.Exit(1) from None
        self._settings = settings
        self._data = data
        self._as_json = as_json

    async def run(self, database_url: str | None, host: str, port: int) -> None:
        async with contextlib.AsyncExitStack() as stack:
            made_key = None
            try:
                if self._settings.owner_key is None:
                    made_key = new_key() if database_url else _kept_key(self._data)
                    self._settings.owner_key = SecretStr(made_key)
                url = database_url or await stack.enter_async_context(embedded_postgres(self._data))
            except OSError as error:
                message = f"cannot keep data in {self._data}: {error.strerror}; give another --data"
                raise Invalid("data_unusable", message) from None
            db = await Database.connect(url, self._settings.database_connections)
            stack.push_async_callback(db.close)
            try:
                await migrate(db)
                _show(await self._workspace.activate(db))
                role = await self._build_views(db)
            except Exception as error:
                raise explain(error) from None

            secrets, artifacts = self._workspace.secrets, self._data / "artifacts"
            engine = Engine(
                db, self._settings, secrets, ROLES, artifact_directory=artifacts, is_local=True
            )
            await stack.enter_async_context(engine.running())
            await engine.wait_until_ready()
            _show(await self._workspace.declare_pipelines(engine.pipelines.runs))
            port = await stack.enter_async_context(listening(engine, host, port))
            self._announce(f"http://{host}:{port}", made_key, None if database_url else url, role)
            await supervise("reloading", lambda: self._reload_on_save(engine))

    async def _build_views(self, db: Database) -> str | None:
        """Now, so that they are there when we say that we serve. Gives the reader role, if any."""
        admission = self._workspace.admission
        await Builder(db).reconcile(Loaded(admission.source, admission.program))
        role = await reader.find(db)
        return role.name if role.oid else None

    async def _reload_on_save(self, engine: Engine) -> None:
        async for _ in self._workspace.saves():
            before = self._workspace.admission.source.digest
            refusals = await self._workspace.reload(engine.store.db)
            _show(await self._workspace.declare_pipelines(engine.pipelines.runs))
            if self._workspace.admission.source.digest != before:
                tell("Reloaded.")
            if refusals:
                _show(refusals)
                tell("Source that was refused keeps serving its last good version.")

    def _announce(
        self, url: str, made_key: str | None, embedded_url: str | None, role: str | None
    ) -> None:
        status_page = f"{url}/#key={made_key}" if made_key else f"{url}/"
        if self._as_json:
            found = {"url": url, "key": made_key, "databaseUrl": embedded_url, "readerRole": role}
            print_json(found | {"statusPage": status_page}, indent=-1)
            return
        concepts = self._workspace.admission.program.concepts.values()
        print_table(
            ("concept", "state", "origin", "mirrored to"),
            (
                (each.id, each.data_state, each.data_origin, ", ".join(each.mirrored_to))
                for each in concepts
                if each.origin != "core"
            ),
        )
        print(f"\nServing, and reloading on save. In another terminal:\n\n  export MEMQL_URL={url}")
        print(f"  export MEMQL_KEY={made_key or '$MEMQL_OWNER_KEY'}\n")
        if role and embedded_url:
            print(f"Read the views with: psql '{embedded_url}&user={role}'")
        elif role:
            print(f"The role {role} reads the views, once you give it a password.")
        print(f"The status page is at {status_page}\n", flush=True)


def _kept_key(data: Path) -> str:
    """It stays with the data, so a restart does not lock out the other terminal."""
    file = data / "owner.key"
    if not file.exists() or not file.read_text():
        data.mkdir(parents=True, exist_ok=True)
        with open(file, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as made:
            made.write(new_key())
    return file.read_text()


def _show(refusals: Sequence[Refusal]) -> None:
    for refusal in refusals:
        tell(render(refusal))
