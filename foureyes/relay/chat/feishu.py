"""Feishu and Lark, through lark-oapi: cards in JSON 2.0, and signed callbacks for their buttons.

The SDK takes seconds to import, so only `foureyes.relay.channels` imports this, when it is needed.
"""

import json
import logging
from collections.abc import Callable, Mapping
from typing import Any

import lark_oapi as lark
from lark_oapi.api.im.v1 import (
    CreateMessageRequest,
    CreateMessageRequestBody,
    PatchMessageRequest,
    PatchMessageRequestBody,
)
from lark_oapi.core.exception import ObtainAccessTokenException
from lark_oapi.event.callback.model.p2_card_action_trigger import P2CardActionTriggerResponse

from foureyes.relay.chat.app import CALL_SECONDS, MAX_COMMENT_CHARACTERS, Press, Reply, unsigned
from foureyes.relay.chat.settings import ChatSettings
from foureyes.relay.message import Buttons, Gone, Message, NotSent, SlowDown, Unfit

_TOO_FAST = (99991400, 230020)
_UNFIT = (230022, 230025, 230028, 230099)
"""Sensitive words, too long, stopped by the company's data-loss rules, and not a valid card."""
_GONE = (230011, 230031, 230110)
"""Recalled, over 14 days old, and deleted."""
_COLOURS = {"waiting": "blue", "warning": "orange", "good": "green", "over": "grey"}

# It would print a traceback to standard output for every request that anyone sends unsigned.
logging.getLogger("Lark").disabled = True


class Feishu:
    pace_seconds = 0.25
    """Feishu allows five messages a second in a chat, and five updates of a message."""

    def __init__(self, settings: ChatSettings) -> None:
        self._settings = settings
        builder = lark.Client.builder().domain(settings.feishu_url).timeout(CALL_SECONDS)
        builder.app_id(settings.feishu_app_id).app_secret(settings.feishu_app_secret)
        self._messages = builder.build().im.v1.message

    def post(self, room: str, message: Message, key: str) -> str:
        body = CreateMessageRequestBody.builder().receive_id(room).msg_type("interactive")
        body.content(_card(message)).uuid(key)
        kind = "open_id" if room.startswith("ou_") else "chat_id"
        request = CreateMessageRequest.builder().receive_id_type(kind).request_body(body.build())
        return str(_call(self._messages.create, request.build()).data.message_id)

    def update(self, posted: str, message: Message) -> None:
        body = PatchMessageRequestBody.builder().content(_card(message)).build()
        request = PatchMessageRequest.builder().message_id(posted).request_body(body)
        _call(self._messages.patch, request.build())

    def read(self, body: bytes, headers: Mapping[str, str]) -> Press | Reply:
        settings, request = self._settings, lark.RawRequest()
        request.uri, request.headers, request.body = "", headers, body
        signed: list[Any] = []

        def keep(callback: Any) -> Any:
            signed.append(callback)
            return P2CardActionTriggerResponse()

        builder = lark.EventDispatcherHandler.builder(
            settings.feishu_encrypt_key, settings.feishu_verification_token
        )
        response = builder.register_p2_card_action_trigger(keep).build().do(request)
        if response.status_code != 200:
            raise unsigned("FOUREYES_FEISHU_ENCRYPT_KEY, FOUREYES_FEISHU_VERIFICATION_TOKEN")
        if not signed:
            return Reply(json.loads(response.content))  # The challenge, when the URL is saved.
        header, event = signed[0].header, signed[0].event
        value = event.action.value or {}
        if value.get("decision") not in ("approve", "reject"):
            return Reply({})
        return Press(
            header.event_id,
            int(header.create_time[:10]),  # It comes in milliseconds or in microseconds.
            event.operator.open_id,
            event.context.open_chat_id,
            str(value.get("ticket")),
            value["decision"],
            (event.action.form_value or {}).get("comment"),
        )

    def answer(self, press: Press, text: str, *, recorded: bool) -> Reply:
        return Reply({"toast": {"type": "success" if recorded else "error", "content": text}})


def _call(method: Callable[[Any], Any], request: Any) -> Any:
    try:
        response = method(request)
    except ObtainAccessTokenException:
        raise NotSent("Feishu gave no token. Check the app's id and secret.") from None
    except (OSError, ValueError) as error:
        raise NotSent(f"Feishu could not be reached ({type(error).__name__}).") from None
    if response.success():
        return response
    if response.code in _TOO_FAST or response.raw.status_code == 429:
        headers = {name.lower(): value for name, value in response.raw.headers.items()}
        raise SlowDown(headers.get("x-ogw-ratelimit-reset"))
    kind = Unfit if response.code in _UNFIT else Gone if response.code in _GONE else NotSent
    raise kind(
        f"Feishu answered with code {response.code}. Check the app's permissions, the chat's id, "
        "and that the bot is in it."
    )


def _card(message: Message) -> str:
    """Feishu parses mentions and links in `lark_md` and `markdown`, so neither is used."""
    elements: list[dict[str, Any]] = []
    for line in message.lines:
        if line.text:
            size = {"text_size": "heading"} if line.is_heading else {}
            elements.append({"tag": "div", "text": _plain(line.text) | size})
        if line.url:
            opens = {"type": "open_url", "default_url": line.url}
            elements.append(
                {"tag": "button", "text": _plain(message.link_text), "behaviors": [opens]}
            )
    if message.buttons:
        elements.append(_form(message.buttons))
    card = {
        "schema": "2.0",
        "config": {"update_multi": True, "enable_forward": False},
        "header": {"title": _plain(message.title), "template": _COLOURS[message.tone]},
        "body": {"elements": elements},
    }
    return json.dumps(card, ensure_ascii=False, separators=(",", ":"))


def _form(buttons: Buttons) -> dict[str, Any]:
    def button(decision: str, text: str, style: str) -> dict[str, Any]:
        value = {"decision": decision, "ticket": buttons.ticket}
        return {
            "tag": "button",
            "name": decision,
            "text": _plain(text),
            "type": style,
            "confirm": {"title": _plain(text), "text": _plain(buttons.subject)},
            "form_action_type": "submit",
            "behaviors": [{"type": "callback", "value": value}],
        }

    pair = button("approve", buttons.approve, "primary"), button("reject", buttons.reject, "danger")
    field = {
        "tag": "input",
        "name": "comment",
        "placeholder": _plain(buttons.comment),
        "max_length": MAX_COMMENT_CHARACTERS,
    }
    row = {"tag": "column_set", "columns": [{"tag": "column", "elements": [each]} for each in pair]}
    return {"tag": "form", "name": "decision", "elements": [field, row]}


def _plain(text: str) -> dict[str, str]:
    return {"tag": "plain_text", "content": text}
