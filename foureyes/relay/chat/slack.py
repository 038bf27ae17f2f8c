"""Slack, through slack-sdk: Block Kit messages, and signed requests for their buttons."""

import json
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from html import escape
from http.client import HTTPException
from typing import Any
from urllib.parse import parse_qs

from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError, SlackClientError
from slack_sdk.signature import SignatureVerifier

from foureyes.relay.chat.app import CALL_SECONDS, MAX_COMMENT_CHARACTERS, Press, Reply, unsigned
from foureyes.relay.chat.settings import ChatSettings
from foureyes.relay.message import Buttons, Gone, Message, NotSent, SlowDown, Unfit

_UNFIT = ("invalid_blocks", "msg_blocks_too_long", "msg_too_long")
_GONE = ("message_not_found", "cant_update_message", "edit_window_closed")
_MARKS = {"waiting": "⏳", "warning": "⚠️", "good": "✅", "over": "⛔"}

# At level DEBUG it logs each message.
logging.getLogger("slack_sdk").setLevel(logging.CRITICAL)


class Slack:
    pace_seconds = 1.2
    """Slack allows a message a second in a channel, and 50 updates a minute."""

    def __init__(self, settings: ChatSettings) -> None:
        self._client = WebClient(
            settings.slack_bot_token, f"{settings.slack_url}/api/", CALL_SECONDS, retry_handlers=[]
        )
        self._verifier = SignatureVerifier(settings.slack_signing_secret)

    def post(self, room: str, message: Message, key: str) -> str:
        plain = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
        answer = _call(self._client.chat_postMessage, channel=room, **plain, **_content(message))
        # A message to a member lands in a conversation, which has an id of its own.
        return f"{answer['channel']} {answer['ts']}"

    def update(self, posted: str, message: Message) -> None:
        room, _, timestamp = posted.partition(" ")
        _call(self._client.chat_update, channel=room, ts=timestamp, **_content(message))

    def read(self, body: bytes, headers: Mapping[str, str]) -> Press | Reply:
        if not self._verifier.is_valid_request(body, headers):
            raise unsigned("FOUREYES_SLACK_SIGNING_SECRET")
        try:
            payload = json.loads(parse_qs(body.decode())["payload"][0])
            button, user = payload["actions"][0], payload["user"]["id"]
            if button["action_id"] not in ("approve", "reject"):
                return Reply()
            typed = payload.get("state", {}).get("values", {}).get("comment", {})
            return Press(
                f"{user} {button['action_ts']}",
                int(headers["x-slack-request-timestamp"]),
                user,
                payload["container"]["channel_id"],
                str(button["value"]),
                button["action_id"],
                typed.get("comment", {}).get("value"),
            )
        except (LookupError, ValueError):
            return Reply()  # Such as Slack's check of our certificate.

    def answer(self, press: Press, text: str, *, recorded: bool) -> Reply:
        """Slack shows nothing of the answer to its request, so the person gets a private note."""

        def tell() -> None:
            with suppress(NotSent):
                _call(
                    self._client.chat_postEphemeral,
                    channel=press.room,
                    user=press.account,
                    text=escape(text, quote=False),
                    blocks=[_rich_text([{"type": "text", "text": text}])],
                )

        return Reply(afterwards=tell)


def _call(method: Callable[..., Any], **arguments: Any) -> Any:
    try:
        return method(**arguments)
    except SlackApiError as error:
        response = error.response
        if getattr(response, "status_code", None) == 429:
            headers = {name.lower(): value for name, value in response.headers.items()}
            raise SlowDown(headers.get("retry-after")) from None
        code = str(response.get("error"))
        kind = Unfit if code in _UNFIT else Gone if code in _GONE else NotSent
        said = code if code.isidentifier() else "with an error"
        raise kind(
            f"Slack answered {said}. Check the token, the channel's id, and that the app is in it."
        ) from None
    except (SlackClientError, OSError, HTTPException) as error:
        raise NotSent(f"Slack could not be reached ({type(error).__name__}).") from None


def _content(message: Message) -> dict[str, Any]:
    """Slack parses nothing in a `text` element of rich text. Only the notification is escaped."""
    title = f"{_MARKS[message.tone]} {message.title}"
    parts: list[dict[str, Any]] = [{"type": "text", "text": title, "style": {"bold": True}}]
    for line in message.lines:
        style = {"style": {"bold": True}} if line.is_heading else {}
        parts.append({"type": "text", "text": f"\n{line.text}{' ' * bool(line.url)}", **style})
        if line.url:
            parts.append({"type": "link", "url": line.url, "text": message.link_text})
    blocks = [_rich_text(parts), *(_controls(message.buttons) if message.buttons else ())]
    return {"text": escape(message.title, quote=False), "blocks": blocks, "parse": "none"}


def _rich_text(parts: list[dict[str, Any]]) -> dict[str, Any]:
    return {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": parts}]}


def _controls(buttons: Buttons) -> list[dict[str, Any]]:
    def plain(text: str) -> dict[str, Any]:
        return {"type": "plain_text", "text": text, "emoji": False}

    field = {
        "type": "plain_text_input",
        "action_id": "comment",
        "max_length": MAX_COMMENT_CHARACTERS,
    }
    pair = [
        {
            "type": "button",
            "action_id": name,
            "text": plain(text),
            "style": style,
            "value": buttons.ticket,
            "confirm": {
                "title": plain(text),
                "text": plain(escape(buttons.subject, quote=False)[:300]),
                "confirm": plain(text),
                "deny": plain(buttons.cancel),
            },
        }
        for name, text, style in (
            ("approve", buttons.approve, "primary"),
            ("reject", buttons.reject, "danger"),
        )
    ]
    label = plain(buttons.comment)
    return [
        {
            "type": "input",
            "block_id": "comment",
            "optional": True,
            "label": label,
            "element": field,
        },
        {"type": "actions", "elements": pair},
    ]
