"""The dashboard's settings."""

from datetime import timedelta
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator

from foureyes.errors import Invalid
from foureyes.service.terms import check_tenant
from foureyes.settings import Environment, Words

LOOPBACK = ("127.0.0.1", "localhost", "::1")


def is_protected(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in LOOPBACK)


class DashboardSettings(Environment):
    session_hours: Annotated[float, Field(gt=0, le=24 * 30)] = 12
    oidc_issuer: str | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_scopes: Words = Field(["openid", "profile", "email"])
    oidc_other_audiences: Words = Field([])
    oidc_name_claim: str = "email"
    oidc_groups_claim: str = "groups"
    oidc_tenant: str = "default"

    @property
    def session_lifetime(self) -> timedelta:
        return timedelta(hours=self.session_hours)

    @field_validator("oidc_issuer")
    @classmethod
    def _is_protected(cls, issuer: str) -> str:
        if issuer and not is_protected(issuer):
            raise ValueError("it must start with https://")
        return issuer

    @classmethod
    def load(cls) -> Self:
        settings = super().load()
        check_tenant(settings.oidc_tenant)
        if bool(settings.oidc_issuer) != bool(settings.oidc_client_id):
            raise Invalid(
                "bad_setting",
                "Set both FOUREYES_OIDC_ISSUER and FOUREYES_OIDC_CLIENT_ID, or neither.",
            )
        return settings
