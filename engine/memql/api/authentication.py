"""From an `Authorization` header to an actor. With no key and no issuer, nobody gets in."""

import time
from datetime import timedelta
from typing import Final

from memql.errors import Unauthenticated
from memql.language.actors import Actor
from memql.runtime.engine import Engine
from memql.store import users

REMEMBERED_USERS: Final = 10_000
REMEMBERED_SECONDS: Final = 60


class Authenticator:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._issuer = None
        if engine.settings.oidc_issuer:
            from memql.api.oidc import Issuer  # brings 9 MB that other engines can do without

            self._issuer = Issuer(engine.settings)
        self._signed_in: dict[str, tuple[Actor, float]] = {}

    async def authenticate(self, header: str) -> Actor:
        scheme, _, token = header.partition(" ")
        if scheme.lower() != "bearer" or not (token := token.strip()):
            raise Unauthenticated("unauthenticated", "send Authorization: Bearer <key or token>")
        if actor := await self._engine.keys.authenticate(token):
            return actor
        if self._issuer is None or token.count(".") != 2:
            raise Unauthenticated("unauthenticated", "the key is unknown, or has been revoked")
        actor = await self._issuer.authenticate(token)
        known, until = self._signed_in.get(actor.user_id, (None, 0))
        if actor != known or time.monotonic() >= until:
            lasts = timedelta(days=self._engine.settings.oidc_absence_days)
            await users.sign_in(self._engine.store, actor, lasts)
            if len(self._signed_in) >= REMEMBERED_USERS:
                self._signed_in.clear()
            self._signed_in[actor.user_id] = actor, time.monotonic() + REMEMBERED_SECONDS
        return actor
