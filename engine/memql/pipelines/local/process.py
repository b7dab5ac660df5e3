"""A step's command as a local process. All that is known of it is in its directory.

So it outlives an engine that is killed, and the next one adopts it, as the operator adopts a Job.
"""

import contextlib
import fcntl
import json
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Final

from memql.errors import Conflict

READ_BYTES: Final = 256 << 10
# Its standard input is the lock, which the command does not inherit. It survives the signals that a
# command sends to its own group, and ends by killing whatever the command left behind.
WRAPPER: Final = """
trap : HUP INT TERM
echo $$ >pid.new && /bin/mv pid.new pid
(cd workspace && exec "$@") </dev/null >>log 2>&1
echo $? >exit.new && /bin/mv exit.new exit
kill -KILL 0
"""


class Process:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.workspace = directory / "workspace"
        self._child: subprocess.Popen[bytes] | None = None

    @property
    def has_started(self) -> bool:
        return (self.directory / "lock").exists()

    @property
    def is_alive(self) -> bool:
        """A lock tells, where a process id could be another's by now."""
        try:
            with (self.directory / "lock").open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    @property
    def seconds(self) -> float:
        with _locally():
            return time.time() - (self.directory / "lock").stat().st_mtime

    @property
    def exit_code(self) -> int | None:
        return self._number("exit")

    @property
    def secrets(self) -> Mapping[str, str]:
        """As the command has them, even if they have been rotated since."""
        with _locally():
            return dict(json.loads((self.directory / "secrets").read_bytes()))

    def prepare(self) -> None:
        self.remove()
        with _locally():
            self.directory.mkdir(0o700)
            for name in ("workspace", "home", "tmp"):
                (self.directory / name).mkdir()
            (self.directory / "log").touch()

    def start(
        self, argv: Sequence[str], variables: Mapping[str, str], secrets: Mapping[str, str]
    ) -> None:
        """Of this process's environment it gets only PATH, by which it finds its tools."""
        own = {"HOME": str(self.directory / "home"), "TMPDIR": str(self.directory / "tmp")}
        own |= {"PATH": os.environ.get("PATH", os.defpath), "LANG": "C.UTF-8"}
        with _locally():
            (self.directory / "secrets").write_text(json.dumps(secrets))
        with _locally(), (self.directory / "lock").open("x+b") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._child = subprocess.Popen(
                ["/bin/sh", "-c", WRAPPER, "step", *argv],
                cwd=self.directory,
                env={**own, **secrets, **variables},
                stdin=lock,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    def output(self, offset: int) -> bytes:
        with _locally(), (self.directory / "log").open("rb") as log:
            log.seek(offset)
            return log.read(READ_BYTES)

    def drop_output(self) -> None:
        with _locally():
            os.truncate(self.directory / "log", 0)

    def kill(self) -> None:
        """The whole process group."""
        group = self._child.pid if self._child else self.is_alive and self._number("pid")
        if group:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(group, signal.SIGKILL)
        if self._child:
            self._child.wait()
            self._child = None

    def remove(self) -> None:
        for folder, folders, _ in os.walk(self.directory):  # Go, for one, leaves them read-only
            for path in (Path(folder, name) for name in folders):
                with contextlib.suppress(OSError):
                    if not path.is_symlink():
                        path.chmod(0o700)
        shutil.rmtree(self.directory, ignore_errors=True)

    def _number(self, name: str) -> int | None:
        try:
            return int((self.directory / name).read_text())
        except (OSError, ValueError):
            return None


@contextlib.contextmanager
def _locally() -> Iterator[None]:
    """An OSError that got further would pass for a database outage, and be tried for ever."""
    try:
        yield
    except (OSError, ValueError) as error:
        raise Conflict("pipeline_executor_error", f"cannot run the step here: {error}") from None
