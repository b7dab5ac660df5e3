"""From an `Authorization` header to an actor. With no key and no issuer, nobody gets in."""

from typing import Final

from memql.errors import Unauthenticated
from memql.language.actors import Actor
from memql.runtime.engine import Engine
from memql.store import users

REMEMBERED_USERS: Final = 10_000


class Authenticator:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._issuer = None
        if engine.settings.oidc_issuer:
            from memql.api.oidc import Issuer  # brings 9 MB that other engines can do without

            self._issuer = Issuer(engine.settings)
        self._registered: set[Actor] = set()

    async def authenticate(self, header: str) -> Actor:
        scheme, _, token = header.partition(" ")
        if scheme.lower() != "bearer" or not (token := token.strip()):
            raise Unauthenticated("unauthenticated", "send Authorization: Bearer <key or token>")
        if actor := await self._engine.keys.authenticate(token):
            return actor
        if self._issuer is None or token.count(".") != 2:
            raise Unauthenticated("unauthenticated", "the key is unknown, or has been revoked")
        actor = await self._issuer.authenticate(token)
        if actor not in self._registered:
            await users.register(self._engine.store, actor, may_demote=True)
            if len(self._registered) >= REMEMBERED_USERS:
                self._registered.clear()
            self._registered.add(actor)
        return actor
