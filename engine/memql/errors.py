"""Failures that a user can act on. The class says how to react; the code is stable."""


class MemqlError(Exception):
    status = 500
    """What the API answers, and how the client knows the class again."""

    def __init__(self, code: str, message: str, **details: object) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.details = details

    def __str__(self) -> str:
        return f"{self.message} [{self.code}]"


class Invalid(MemqlError):
    """The input is wrong, and sending it again will not help."""

    status = 400


class TooLarge(Invalid):
    """The input is past a stated limit."""

    status = 413


class Unauthenticated(MemqlError):
    """The caller did not prove who they are."""

    status = 401


class Forbidden(MemqlError):
    """The caller is known, and may not do this."""

    status = 403


class NotFound(MemqlError):
    """No such thing exists, or none that the caller may see."""

    status = 404


class Conflict(MemqlError):
    """The request is well formed, and the current state rules it out."""

    status = 409


class MirrorWriteRefused(Conflict):
    """Only a mirror's connector may write it. Make the change at the origin."""

    @property
    def origin(self) -> str:
        return str(self.details["origin"])


class Unavailable(MemqlError):
    """Something we depend on is away. The same request may succeed later."""

    status = 503
