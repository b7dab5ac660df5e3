"""What the checker has to say about a source, and where."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Refusal:
    code: str
    message: str
    domain: str
    file: str
    """Relative to the domain."""
    line: int
    column: int
    source_line: str = ""

    def __str__(self) -> str:
        place = f"{self.domain}/{self.file}:{self.line}:{self.column}"
        return f"{place}: {self.message} [{self.code}]"
