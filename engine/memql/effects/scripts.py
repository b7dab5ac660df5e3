"""`shell.script`: runs a script that the operator has listed, with its parameters on stdin."""

import asyncio
import contextlib
import os
import signal
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Final, cast

from memql.effects.contract import Effect, OutcomeUnknown, Permit
from memql.effects.masks import Mask, mask_of
from memql.effects.settings import MAX_RESULT_BYTES, Script
from memql.errors import Conflict, Invalid, Unavailable
from memql.language.values import Payload, Value, encode_json, parse_json, text

PATH: Final = "/usr/local/bin:/usr/bin:/bin"
KEPT_LOG_BYTES: Final = 64 << 10
SHOWN_CHARACTERS: Final = 500
DRAIN_SECONDS: Final = 1
"""How long to go on reading after the exit, should a daemon have kept the pipes."""


@dataclass(kw_only=True)
class ScriptRun(Effect):
    script: Script
    mask: Mask

    async def act(self, permit: Permit) -> Value:
        with tempfile.TemporaryDirectory(prefix="memql-", ignore_cleanup_errors=True) as home:
            status, output = await self._run(home, permit.attempt.effect_id)
        try:
            envelope = self.mask(parse_json(bytes(output.stdout)))
        except Invalid:
            envelope = None
        match status, envelope:
            case 0, {"ok": True}:
                return {"result": None, **envelope}
            case _, {"ok": False, "error": {"message": message}} if status > 0:
                message = f"{self.target} failed: {text(message)[:SHOWN_CHARACTERS]}"
                raise Conflict("script_failed", message, exitStatus=status)
        if len(output.stdout) > MAX_RESULT_BYTES:
            raise OutcomeUnknown(f"it was killed for printing over {MAX_RESULT_BYTES >> 20} MiB")
        log = self.mask(output.log.decode(errors="replace")).strip()[-SHOWN_CHARACTERS:]
        raise OutcomeUnknown(
            f"it ended with status {status}, and no JSON line on stdout to match"
            + (log and f"; its log ends: {log}")
        )

    async def _run(self, home: str, effect_id: str) -> tuple[int, "_Output"]:
        environment = {"PATH": PATH, "LANG": "C.UTF-8", "HOME": home, "TMPDIR": home}
        environment |= {**self.script.env, **_secrets(self.script), "MEMQL_OPERATION": effect_id}
        try:
            process, output = await asyncio.get_running_loop().subprocess_exec(
                _Output,
                *(self.script.path.absolute(), "--params-stdin"),
                cwd=home,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            message = f"cannot start {self.script.path} ({error.strerror}); check its mode and #!"
            raise Unavailable("script_unavailable", message) from None
        try:
            try:
                stdin = cast(asyncio.WriteTransport, process.get_pipe_transport(0))
                if not stdin.is_closing():
                    stdin.write(encode_json(self.arguments.get("params", {})) + b"\n")
                    stdin.close()
                await output.ended.wait()
            finally:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.get_pid(), signal.SIGKILL)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(output.drained.wait(), DRAIN_SECONDS)
            status = process.get_returncode()
            return -signal.SIGKILL if status is None else status, output
        finally:
            process.close()


def script_run(
    capability: str, arguments: Payload, script: Script, secrets: Mapping[str, str]
) -> ScriptRun:
    return ScriptRun(
        capability=capability,
        side_effect="exec",
        arguments=arguments,
        target=f"the script {arguments['script']}",
        seconds=script.seconds,
        script=script,
        mask=mask_of([*_secrets(script).values(), *secrets.values()]),
    )


def _secrets(script: Script) -> dict[str, str]:
    return {name: value.get_secret_value() for name, value in script.secrets.items()}


class _Output(asyncio.SubprocessProtocol):
    """Unlike `Process.wait`, it sees the exit while the script's children hold its pipes open."""

    def __init__(self) -> None:
        self.stdout = bytearray()
        self.log = bytearray()
        self.ended = asyncio.Event()
        self.drained = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.log += data
            del self.log[:-KEPT_LOG_BYTES]
        elif len(self.stdout) <= MAX_RESULT_BYTES:
            self.stdout += data
        if len(self.stdout) > MAX_RESULT_BYTES:
            self.ended.set()

    def process_exited(self) -> None:
        self.ended.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()
