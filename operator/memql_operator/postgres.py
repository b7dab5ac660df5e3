"""Runs the bundled PostgreSQL instance. Arguments are passed on to the server."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import Final

from memql.store.embedded import BINARIES

MAJOR: Final = "18"
DATA: Final = Path("/var/lib/memql/postgres")
PASSWORD: Final = Path("/etc/memql/database/password")
SOCKETS: Final = "/tmp"
# The superuser gets in only through the socket, which no other pod can reach.
ACCESS: Final = (
    "local all postgres trust\nhost all postgres all reject\nhost memql all all scram-sha-256\n"
)


def main() -> None:
    if not DATA.exists():
        _initialize()
    found = (DATA / "PG_VERSION").read_text().strip()
    if found != MAJOR:
        sys.exit(f"the volume holds PostgreSQL {found}, not {MAJOR}; use the image that wrote it")
    DATA.chmod(0o700)  # mounting with an fsGroup can open it, which PostgreSQL refuses
    options = ["-h", "*", "-k", SOCKETS, *sys.argv[1:]]
    server = subprocess.Popen([BINARIES / "postgres", "-D", DATA, *options])
    # SIGTERM would make it wait for every client to leave.
    signal.signal(signal.SIGTERM, lambda *_: server.send_signal(signal.SIGINT))
    in_force = None
    while server.returncode is None:
        password = PASSWORD.read_text()
        if password != in_force and _set_password(password):
            in_force = password
        with contextlib.suppress(subprocess.TimeoutExpired):
            server.wait(0.2 if in_force is None else 5)
    sys.exit(server.returncode)


def _initialize() -> None:
    """Beside its final place, so that an interrupted first start leaves nothing half made."""
    draft = DATA.with_suffix(".new")
    shutil.rmtree(draft, ignore_errors=True)
    options = ["-U", "postgres", "-A", "reject", "-E", "UTF8", "--locale", "C", "--no-instructions"]
    subprocess.run([BINARIES / "initdb", "-D", draft, *options], check=True)
    (draft / "pg_hba.conf").write_text(ACCESS)
    draft.rename(DATA)


def _set_password(password: str) -> bool:
    """The Secret is the truth, so one that was lost and made anew still opens the old volume."""
    script = Path(__file__).with_suffix(".sql")
    command = [str(BINARIES / "psql"), "-Xq", "-h", SOCKETS, "-U", "postgres", "-f", str(script)]
    environment = {**os.environ, "PASSWORD": password}
    return subprocess.call(command, env=environment, stderr=subprocess.DEVNULL) == 0


if __name__ == "__main__":
    main()
