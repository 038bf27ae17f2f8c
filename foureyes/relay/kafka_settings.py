"""The `FOUREYES_KAFKA_*` settings."""

import re
import ssl
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, FilePath, SecretStr, model_validator
from pydantic_settings import SettingsConfigDict

from foureyes.errors import Invalid
from foureyes.service.terms import check_principal, check_tenant
from foureyes.settings import Environment, Words

_TOPIC = r"[A-Za-z0-9._-]{1,180}"
_BINDING = re.compile(rf"({_TOPIC})=(?:([^/:]+)/)?(agent:.+)")


class Binding(NamedTuple):
    """Whatever is published to `topic` is a note of `agent`."""

    topic: str
    tenant: str
    agent: str

    @property
    def dead_letter_topic(self) -> str:
        return f"{self.topic}.dead"


def _check_topic(topic: str) -> str:
    if not re.fullmatch(_TOPIC, topic.replace("{tenant}", "t")):
        raise ValueError("a topic has up to 180 letters, digits, dots, - and _, and {tenant}")
    return topic


def _check_brokers(brokers: list[str]) -> list[str]:
    if not all(re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?", each) for each in brokers):
        raise ValueError("write each broker as HOST:PORT")
    return brokers


def _binding(text: str) -> Binding:
    if not (match := _BINDING.fullmatch(text)):
        raise _bad("NOTES: write each as TOPIC=agent:NAME or TOPIC=TENANT/agent:NAME")
    return Binding(match[1], check_tenant(match[2] or "default"), check_principal(match[3]))


def _bad(cause: str) -> Invalid:
    return Invalid("bad_setting", f"FOUREYES_KAFKA_{cause}.")


class KafkaSettings(Environment):
    model_config = SettingsConfigDict(env_prefix="FOUREYES_KAFKA_")

    brokers: Annotated[Words, AfterValidator(_check_brokers)] = Field([])
    out: bool = True
    topic: Annotated[str, AfterValidator(_check_topic)] = "foureyes.events"
    notes: Words = Field([])
    group: str = "foureyes"
    session_seconds: int = Field(30, ge=2, le=300)
    api_version: str | None = Field(None, pattern=r"^\d+\.\d+(\.\d+)?$")
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    sasl_username: str | None = None
    sasl_password: SecretStr | None = None
    ssl_cafile: FilePath | None = None
    ssl_certfile: FilePath | None = None
    ssl_keyfile: FilePath | None = None
    ssl_password: SecretStr | None = None

    @property
    def bindings(self) -> list[Binding]:
        return [_binding(each) for each in self.notes]

    def client_options(self) -> dict[str, Any]:
        """What producers and consumers share."""
        version = self.api_version and tuple(map(int, self.api_version.split(".")))
        username = self.sasl_username
        if username and self.sasl_mechanism != "PLAIN":
            # SCRAM asks for this (RFC 5802, section 5.1), and the client leaves it out.
            username = username.replace("=", "=3D").replace(",", "=2C")
        return {
            "bootstrap_servers": self.brokers,
            "client_id": "foureyes",
            "api_version": version,
            "reconnect_backoff_max_ms": 2000,
            "metrics_enabled": False,
            "security_protocol": self.security_protocol,
            "ssl_context": self._tls(),
            "sasl_mechanism": self.sasl_mechanism if self.sasl_username else None,
            "sasl_plain_username": username,
            "sasl_plain_password": self.sasl_password and self.sasl_password.get_secret_value(),
        }

    def _tls(self) -> ssl.SSLContext | None:
        if not self.security_protocol.endswith("SSL"):
            return None
        password = self.ssl_password.get_secret_value() if self.ssl_password else ""
        try:
            context = ssl.create_default_context(cafile=self.ssl_cafile)
            if self.ssl_certfile:
                context.load_cert_chain(self.ssl_certfile, self.ssl_keyfile, password)
        except OSError as error:
            raise _bad(f"SSL_*: {error.strerror}. Give PEM files, and the key's password") from None
        return context

    @model_validator(mode="after")
    def _agree(self) -> Self:
        topics = [each.topic for each in self.bindings]
        written = [each.dead_letter_topic for each in self.bindings]
        out = re.escape(self.topic).replace(re.escape("{tenant}"), "[a-z0-9_-]+")
        if topics and not self.brokers:
            raise _bad("NOTES needs FOUREYES_KAFKA_BROKERS. Set it")
        if len(set(topics)) < len(topics):
            raise _bad("NOTES names a topic twice. Give each agent a topic of its own")
        if any(each in written or re.fullmatch(out, each) for each in topics):
            raise _bad("NOTES names a topic that foureyes writes to. Choose another")
        uses_sasl = self.security_protocol.startswith("SASL")
        if {bool(self.sasl_username), bool(self.sasl_password)} != {uses_sasl}:
            raise _bad(
                "SASL_USERNAME and _SASL_PASSWORD go with a _SECURITY_PROTOCOL of SASL_SSL or "
                "SASL_PLAINTEXT. Set all three, or none"
            )
        # Otherwise someone who gave a certificate would believe that the traffic is encrypted.
        if self._tls() is None and (self.ssl_cafile or self.ssl_certfile or self.ssl_keyfile):
            raise _bad("SSL_* has no effect until _SECURITY_PROTOCOL is SSL or SASL_SSL. Set it")
        return self
