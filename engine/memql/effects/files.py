"""`fs.readFile`: the text of a file in the folder that the operator has opened."""

import asyncio
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from memql.effects.contract import Effect, Permit
from memql.effects.settings import MAX_RESULT_BYTES
from memql.errors import Forbidden, Invalid, NotFound, TooLarge
from memql.language.values import Payload, Value

SECONDS: Final = 10


@dataclass(kw_only=True)
class FileRead(Effect):
    folder: Path

    async def act(self, permit: Permit) -> Value:
        try:
            return await asyncio.to_thread(self._text)
        except OSError as error:
            raise NotFound("file_unreadable", f"{self.target}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise Invalid("file_not_text", f"{self.target} is not UTF-8 text") from None

    def _text(self) -> str:
        file = Path(os.path.realpath(self.folder / self.arguments["path"]))
        if not file.is_relative_to(self.folder.resolve()):
            raise Forbidden("file_outside_folder", f"{self.target} is outside MEMQL_EFFECT_FILES")
        if not file.is_file():
            raise NotFound("file_unreadable", f"{self.target} is missing, or no regular file")
        if file.stat().st_size > MAX_RESULT_BYTES:
            raise TooLarge("file_too_large", f"{self.target} is over {MAX_RESULT_BYTES >> 20} MiB")
        return file.read_text(encoding="utf-8-sig")


def file_read(capability: str, arguments: Payload, folder: Path | None) -> FileRead:
    if folder is None:
        message = f"{capability} is closed; set MEMQL_EFFECT_FILES to the folder that it may read"
        raise Forbidden("files_closed", message)
    return FileRead(
        capability=capability,
        side_effect="read",
        arguments=arguments,
        target=f"the file {arguments['path'][:200]}",
        seconds=SECONDS,
        folder=folder,
    )
