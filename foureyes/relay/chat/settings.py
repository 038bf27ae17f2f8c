"""The credentials of the chat apps."""

from importlib.util import find_spec
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from foureyes.errors import Invalid
from foureyes.settings import Environment

ChatService = Literal["slack", "feishu"]

_MODULES = {"slack": "slack_sdk", "feishu": "lark_oapi"}


def _origin(url: str) -> str:
    parts = urlsplit(url)
    is_local = parts.scheme == "http" and parts.hostname in ("127.0.0.1", "localhost", "::1")
    origin = f"{parts.scheme}://{parts.netloc}"
    if not (is_local or parts.scheme == "https") or url.rstrip("/") != origin or "@" in url:
        raise ValueError("write https:// and a host, with no path")
    return origin


Origin = Annotated[str, AfterValidator(_origin)]
Secret = Annotated[str, AfterValidator(str.strip), Field(repr=False)]


class ChatSettings(Environment):
    slack_bot_token: Secret = ""
    slack_signing_secret: Secret = ""
    slack_url: Origin = "https://slack.com"
    feishu_app_id: Secret = ""
    feishu_app_secret: Secret = ""
    feishu_encrypt_key: Secret = ""
    """Without one, Feishu signs nothing."""
    feishu_verification_token: Secret = ""
    feishu_url: Origin = "https://open.feishu.cn"

    def require(self, service: ChatService) -> None:
        """Raises `Invalid` unless the service can be used. It imports nothing."""
        unset = [name for name, value in self if name.startswith(service) and not value]
        if unset:
            names = ", ".join(f"FOUREYES_{name.upper()}" for name in unset)
            raise Invalid("bad_setting", f"A channel is in {service.title()}. Set {names}.")
        if find_spec(_MODULES[service]) is None:
            raise Invalid(
                "bad_setting",
                f"A channel is in {service.title()}, whose SDK is not installed. "
                f"Install foureyes with the extra `{service}`.",
            )
