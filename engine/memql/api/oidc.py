"""Verifies bearer tokens against one OpenID Connect issuer and audience."""

import asyncio
import time
from typing import Final

import aiohttp
import jwt

from memql.errors import Unauthenticated, Unavailable
from memql.language.actors import RANKS, Actor
from memql.language.values import Payload
from memql.runtime.settings import Settings

ALGORITHMS: Final = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]
"""Asymmetric only: with a shared-secret one, anybody could sign with the published key."""
KEYS_LAST_SECONDS: Final = 300
REFETCH_SECONDS: Final = 2
"""The least time between fetches, however many tokens name keys that we do not know."""
LEEWAY_SECONDS: Final = 30
MAX_SUBJECT: Final = 255


class Issuer:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._keys: dict[str | None, jwt.PyJWK] = {}
        self._failure: str | None = None
        self._fetched_at = float("-inf")
        self._fetching = asyncio.Lock()

    async def authenticate(self, token: str) -> Actor:
        try:
            key = await self._key(jwt.get_unverified_header(token).get("kid"))
            claims = jwt.decode(
                token,
                key,
                [*ALGORITHMS, "EdDSA"],
                issuer=self._settings.oidc_issuer,
                audience=self._settings.oidc_audience,
                leeway=LEEWAY_SECONDS,
                options={"require": ["exp", "sub"]},
            )
        except (jwt.PyJWTError, UnicodeError) as error:
            raise Unauthenticated("unauthenticated", f"the token is not valid: {error}") from None
        if not 0 < len(claims["sub"]) <= MAX_SUBJECT:
            raise Unauthenticated("unauthenticated", "the token's subject is empty or too long")
        return self._actor(claims)

    def _actor(self, claims: Payload) -> Actor:
        claimed = claims.get(self._settings.oidc_role_claim)
        named = claimed if isinstance(claimed, list) else [claimed]
        role = next((role for role in RANKS if role in named), self._settings.oidc_default_role)
        email = claims.get("email") if claims.get("email_verified") is True else None
        # Without colons, no subject reads as a row id, a connector or the engine.
        user_id = claims["sub"].replace("%", "%25").replace(":", "%3A")
        return Actor(user_id, role, identity_id=user_id, email=str(email or ""))

    async def _key(self, key_id: str | None) -> jwt.PyJWK:
        if self._is_due(key_id):
            async with self._fetching:
                if self._is_due(key_id):
                    await self._fetch()
        if key := self._keys.get(key_id):
            return key
        if self._failure:
            raise Unavailable("issuer_unavailable", self._failure)
        raise jwt.InvalidKeyError("the issuer publishes no such signing key")

    def _is_due(self, key_id: str | None) -> bool:
        lifetime = KEYS_LAST_SECONDS if key_id in self._keys else REFETCH_SECONDS
        return time.monotonic() - self._fetched_at > lifetime

    async def _fetch(self) -> None:
        """On a failure the keys that we have stay in use."""
        issuer = str(self._settings.oidc_issuer)
        timeout = aiohttp.ClientTimeout(total=5)
        try:
            async with aiohttp.ClientSession(timeout=timeout, raise_for_status=True) as session:
                found = await session.get(f"{issuer.rstrip('/')}/.well-known/openid-configuration")
                published = await session.get((await found.json())["jwks_uri"])
                keys = jwt.PyJWKSet.from_dict(await published.json(content_type=None)).keys
        except (aiohttp.ClientError, TimeoutError, ValueError, KeyError, jwt.PyJWTError) as error:
            self._failure = f"cannot read the signing keys of {issuer}: {error!r}"
        else:
            self._keys, self._failure = {key.key_id: key for key in keys}, None
        self._fetched_at = time.monotonic()
