"""`memql artifact`."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

import typer

from memql.cli.output import Before, Json, Limit, print_json, print_records, print_result, tell
from memql.cli.remote import call_builtin, remotely
from memql.errors import Conflict, Invalid
from memql.language.values import Payload

if TYPE_CHECKING:
    from memql.client import Client

app = typer.Typer(help="List, download and retire the files that runs have produced.")

ArtifactId = Annotated[str, typer.Argument(metavar="ID")]
COLUMNS = {
    "id": "id",
    "run": "run",
    "step": "step",
    "path": "path",
    "size": "size",
    "created": "createdAt",
}


@app.command("list")
def list_artifacts(
    run: Annotated[str | None, typer.Option(metavar="ID", help="Only this run's.")] = None,
    limit: Limit = 50,
    before: Before = None,
    as_json: Json = False,
) -> None:
    """Show artifacts, newest first.

    Example: memql artifact list --limit 10
    """
    artifacts = call_builtin("platform.listArtifacts", run=run, limit=limit, before=before)
    print_records(artifacts, as_json, COLUMNS)


@app.command()
def get(
    artifact_id: ArtifactId,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A file, a directory, or - for standard output.")
    ] = Path(),
    as_json: Json = False,
) -> None:
    """Download an artifact, and check it against its receipt.

    Example: memql artifact get 5f0c1d7e9a3b4c2d8e6f0a1b2c3d4e5f -o report.xml
    """
    artifact = call_builtin("platform.showArtifact", artifactId=artifact_id)
    if output == Path("-"):
        remotely(lambda client: _download(client, artifact, sys.stdout.buffer))
        return
    if (target := output).is_dir():
        target = output / Path(artifact["path"]).name
        if target.exists() or target.is_symlink():
            raise Conflict("file_exists", f"{target} exists; to replace it, name it with --output")
    with _replacing(target) as file:
        remotely(lambda client: _download(client, artifact, file))
    if as_json:
        print_json({**artifact, "file": str(target)})
    else:
        tell(f"Wrote {target} ({artifact['size']:,} bytes).")


@app.command()
def retire(artifact_id: ArtifactId, as_json: Json = False) -> None:
    """Delete an artifact's bytes for good, and free its quota.

    Example: memql artifact retire 5f0c1d7e9a3b4c2d8e6f0a1b2c3d4e5f
    """
    artifact = call_builtin("platform.retireArtifact", artifactId=artifact_id)
    print_result(artifact, as_json, f"Retired {artifact['path']}.")


async def _download(client: "Client", artifact: Payload, file: BinaryIO) -> None:
    from rich.console import Console
    from rich.progress import Progress

    from memql.effects.artifacts.records import Content, checked

    content = Content(artifact["path"], artifact["size"], artifact["sha256"])
    damaged = Conflict("artifact_corrupt", "the download differs from its receipt; try again")
    console, is_watched = Console(stderr=True), sys.stderr.isatty() and not file.isatty()
    with Progress(console=console, transient=True, disable=not is_watched) as progress:
        bar = progress.add_task("Downloading", total=content.size)
        async for chunk in checked(client.artifact(artifact["id"]), content, damaged):
            progress.advance(bar, file.write(chunk))


@contextlib.contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    """A download that fails leaves a file as it was."""
    import tempfile

    try:
        if target.exists() and not target.is_file():  # such as /dev/null, which must stay itself
            with target.open("wb") as device:
                yield device
            return
        real = target.resolve()
        with tempfile.TemporaryDirectory(dir=real.parent, prefix=".memql-") as scratch:
            with (partial := Path(scratch, "download")).open("wb") as file:
                yield file
            partial.replace(real)
    except OSError as error:
        message = f"cannot write {target} ({error.strerror}); give another --output"
        raise Invalid("file_unwritable", message) from None
