"""Failures that a user can act on. The class says how to react; the code is stable."""


class MemqlError(Exception):
    def __init__(self, code: str, message: str, **details: object) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.details = details

    def __str__(self) -> str:
        return f"{self.message} [{self.code}]"


class Invalid(MemqlError):
    """The input is wrong, and sending it again will not help."""


class TooLarge(Invalid):
    """The input is past a stated limit."""


class Unauthenticated(MemqlError):
    """The caller did not prove who they are."""


class Forbidden(MemqlError):
    """The caller is known, and may not do this."""


class NotFound(MemqlError):
    """No such thing exists, or none that the caller may see."""


class Conflict(MemqlError):
    """The request is well formed, and the current state rules it out."""


class Unavailable(MemqlError):
    """Something we depend on is away. The same request may succeed later."""
