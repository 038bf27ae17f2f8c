"""OpenID Connect: the code flow with PKCE, against one provider."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from secrets import compare_digest
from typing import Any, NamedTuple

import httpx2
import jwt
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth

from foureyes.dashboard.settings import DashboardSettings, is_protected
from foureyes.errors import Forbidden, Unavailable

ATTEMPT_LIFETIME = timedelta(minutes=10)
TIMEOUT_SECONDS = 10
_AUDIENCE = "foureyes:oidc"
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "userinfo_endpoint", "jwks_uri")

logger = logging.getLogger("foureyes")


class Identity(NamedTuple):
    name: str
    groups: list[str]
    next_path: str


class Provider:
    def __init__(self, settings: DashboardSettings, secret: bytes) -> None:
        self._settings, self._secret = settings, secret
        self.may_be_outdated = False
        """After a failure. Authlib keeps the provider's description for good."""
        self._issuer = settings.oidc_issuer or ""
        client_secret = settings.oidc_client_secret
        self._client = OAuth().register(
            "provider",
            client_id=settings.oidc_client_id,
            client_secret=client_secret.get_secret_value() if client_secret else None,
            server_metadata_url=f"{self._issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(dict.fromkeys(["openid", *settings.oidc_scopes])),
                "code_challenge_method": "S256",
                "timeout": TIMEOUT_SECONDS,
            },
        )

    async def begin(
        self, redirect_uri: str, next_path: str, *, ask_again: bool = False
    ) -> tuple[str, str]:
        """Gives the provider's page, and a signed record of the attempt for the browser to keep."""
        prompt = {"prompt": "login"} if ask_again else {}
        with self._explained():
            await self._metadata()
            started = await self._client.create_authorization_url(redirect_uri, **prompt)
        url = started.pop("url")
        claims = {"aud": _AUDIENCE, "exp": datetime.now(UTC) + ATTEMPT_LIFETIME, "next": next_path}
        return url, jwt.encode(started | claims, self._secret)

    async def finish(self, redirect_uri: str, attempt: str, answer: Mapping[str, str]) -> Identity:
        try:
            started = jwt.decode(attempt, self._secret, ["HS256"], audience=_AUDIENCE)
        except (jwt.InvalidTokenError, UnicodeError):
            started = None
        if not started or not compare_digest(
            started["state"].encode(), answer.get("state", "").encode()
        ):
            raise Forbidden("oidc_state", "This sign-in was not started here, or took too long.")
        if "code" not in answer:
            cause = f"{answer.get('error')}: {answer.get('error_description')}"[:500]
            logger.warning("the identity provider refused a sign-in", extra={"cause": cause})
            raise Forbidden("oidc_refused", "The identity provider did not sign you in.")
        with self._explained():
            self._check_sender(answer.get("iss"), await self._metadata())
            token = await self._client.fetch_access_token(
                redirect_uri, code=answer["code"], code_verifier=started["code_verifier"]
            )
            claims = await self._claims(token, started["nonce"])
        return Identity(self._name(claims), self._groups(claims), started["next"])

    async def _metadata(self) -> Mapping[str, Any]:
        """The provider's description of itself (Discovery, section 4.3)."""
        metadata: Mapping[str, Any] = await self._client.load_server_metadata()
        if (issuer := metadata.get("issuer")) != self._issuer:
            raise ValueError(f"it calls itself {issuer}: FOUREYES_OIDC_ISSUER must be exactly that")
        for name in _ENDPOINTS:
            if name in metadata and not is_protected(str(metadata[name])):
                raise ValueError(f"its {name} must start with https://")
        return metadata

    def _check_sender(self, sender: str | None, metadata: Mapping[str, Any]) -> None:
        """A code from another provider must not be sent to this one (RFC 9207, section 2.4)."""
        is_promised = metadata.get("authorization_response_iss_parameter_supported")
        if (sender is not None or is_promised) and sender != self._issuer:
            raise ValueError("the answer's `iss` parameter is missing, or names another provider")

    async def _claims(self, token: dict[str, Any], nonce: str) -> Mapping[str, Any]:
        """Authlib does the checks of Core, section 3.1.3.7, but admits further audiences."""
        settings = self._settings
        await self._client.fetch_jwk_set(force=True)  # A key may have been added, or withdrawn.
        claims: Mapping[str, Any] | None = await self._client.parse_id_token(token, nonce)
        if claims is None:
            raise ValueError("it sent no ID token")
        trusted = [settings.oidc_client_id, *settings.oidc_other_audiences]
        audiences = claims["aud"] if isinstance(claims["aud"], list) else [claims["aud"]]
        if others := [each for each in audiences if each not in trusted]:
            raise ValueError(
                f"its ID token is for {others} too: list them in FOUREYES_OIDC_OTHER_AUDIENCES"
            )
        wanted = {settings.oidc_name_claim, settings.oidc_groups_claim}
        if settings.oidc_name_claim == "email":
            wanted.add("email_verified")
        if wanted <= claims.keys() or "userinfo_endpoint" not in self._client.server_metadata:
            return claims
        token["userinfo"] = claims
        more = dict(await self._client.userinfo(token=token))
        if "email" in claims and more.get("email", claims["email"]) != claims["email"]:
            more.pop("email_verified", None)  # It speaks of another address.
        return {**more, **claims}

    def _name(self, claims: Mapping[str, Any]) -> str:
        claim = self._settings.oidc_name_claim
        name = claims.get(claim)
        if not isinstance(name, str) or not name:
            raise Forbidden(
                "oidc_no_name",
                f"The identity provider sent no `{claim}` claim. Set FOUREYES_OIDC_NAME_CLAIM.",
            )
        if claim != "email":
            return name
        # Some providers pass on any address that a user types, and say nothing about it.
        if (verified := claims.get("email_verified")) is None:
            raise Forbidden(
                "oidc_no_name",
                "The identity provider does not say that this email address is verified. Have it "
                "send `email_verified`, or set FOUREYES_OIDC_NAME_CLAIM to a claim that people "
                "cannot edit.",
            )
        if verified not in (True, "true"):
            raise Forbidden("oidc_unverified", "Verify your email address with your provider.")
        return name

    def _groups(self, claims: Mapping[str, Any]) -> list[str]:
        groups = claims.get(self._settings.oidc_groups_claim)
        listed = groups if isinstance(groups, list) else [groups]
        return [group for group in listed if isinstance(group, str)]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (AuthlibBaseError, httpx2.HTTPError, RuntimeError, ValueError) as error:
            self.may_be_outdated = True
            cause = f"{type(error).__name__}: {error}"[:500]
            logger.warning("sign-in with the identity provider failed", extra={"cause": cause})
            raise Unavailable(
                "oidc_failed",
                "Sign-in with the identity provider failed. The server's log says why.",
            ) from None
