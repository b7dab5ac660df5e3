"""The operator's part in SQL views: the reader's login, and what a Bundle's status says of them."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from secrets import token_urlsafe
from urllib.parse import parse_qsl, urlencode, urlsplit

from memql.store.views.gates import State
from memql_operator import secrets
from memql_operator.conditions import Finding, Reason
from memql_operator.installation import Installation
from memql_operator.kube import Kind, Kube, Outdated
from memql_operator.records import Records
from memql_operator.snapshot import Snapshot


@dataclass(frozen=True)
class Views:
    states: Sequence[State] = ()
    role: str | None = None
    secret: str | None = None
    """What holds the role's password, unless an administrator keeps that."""

    def finding(self, domain: str | None, digest: str | None) -> Finding | None:
        """None for a domain without views."""
        states = [state for state in self.states if state.domain == domain]
        if not states:
            return None
        if any(state.tried_for != digest for state in states):
            return Finding(Reason.PROGRESSING, "waiting for its views")
        if problem := next((state.problem for state in states if state.problem), None):
            return Finding(Reason(problem.reason), problem.message)
        password = f"the Secret {self.secret}" if self.secret else "the database's administrator"
        return Finding(Reason.SERVING, f"log in as {self.role}; {password} has the password")


class SqlViews:
    def __init__(self, kube: Kube, installation: Installation, records: Records) -> None:
        self._kube = kube
        self._installation = installation
        self._records = records
        self._generated = ""
        self._last_set: tuple[object, ...] = ()
        self._is_ours = False

    async def serve(self, snapshot: Snapshot, database_url: str) -> Views:
        """Keeps the role's password the one in its Secret, which is made when it is missing."""
        states, role = await self._records.views()
        if role.oid is None:
            return Views(states)
        name = self._installation.reader_secret
        stored = snapshot.secret(name)
        # It is kept until a snapshot shows the Secret, which may be a pass or two later.
        self._generated = (self._generated or token_urlsafe(32)) if stored is None else ""
        password = self._generated if stored is None else stored.get("password", "").strip()
        if (wanted := (database_url, role, password)) != self._last_set:
            self._is_ours = await self._records.set_password(role, password)
            self._last_set = wanted
        if stored is None and self._is_ours:
            data = {"username": role.name, "password": password}
            data["uri"] = _as_user(database_url, role.name, password)
            with contextlib.suppress(Outdated):
                await self._kube.create(
                    Kind.SECRET, secrets.secret(self._installation, name, **data)
                )
        return Views(states, role.name, name if self._is_ours else None)


def _as_user(url: str, user: str, password: str) -> str:
    """Of the options, only those that say where to connect: any other may be a credential."""
    parts = urlsplit(url)
    options = [(k, v) for k, v in parse_qsl(parts.query) if k in ("host", "port", "sslmode")]
    host = parts.netloc.rpartition("@")[2]
    return parts._replace(netloc=f"{user}:{password}@{host}", query=urlencode(options)).geturl()
