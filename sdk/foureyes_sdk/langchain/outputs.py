"""Tool outputs as recorded results, and recorded results as tool outputs again."""

import dataclasses
import json
from contextlib import suppress
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage, message_to_dict, messages_from_dict
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, Send

from foureyes_sdk import wire
from foureyes_sdk.adapter import as_text

Output = ToolMessage | Command[Any]
KIND = "$langchain"


def tool_message(request: ToolCallRequest, content: Any, **fields: Any) -> ToolMessage:
    call = request.tool_call
    return ToolMessage(content, name=call["name"], tool_call_id=call["id"] or "", **fields)


def tell(output: Any, call_id: str | None, notice: str) -> None:
    if isinstance(output, ToolMessage) and output.tool_call_id == (call_id or ""):
        if isinstance(output.content, str):
            output.content = f"{notice}\n{output.content}"
        else:
            output.content = [{"type": "text", "text": notice}, *output.content]
    elif isinstance(output, Command):
        update = output.update
        tell(update.get("messages") if isinstance(update, dict) else update, call_id, notice)
    elif isinstance(output, list):
        for item in output:
            tell(item, call_id, notice)


def record(output: Any) -> Any:
    """What to record of an output: the bare result if possible, so a policy can read its fields."""
    if (
        not isinstance(output, ToolMessage)
        or output.artifact is not None
        or isinstance(output.content, list)
    ):
        return {KIND: "output", "output": _stored(output)}
    with suppress(ValueError, TypeError):
        data = wire.decode(output.content)
        # A tool may pass on a stranger's JSON, which must not be replayed as a Command.
        is_plain = isinstance(data, dict | list) and KIND not in data
        if is_plain and _as_content(data) == output.content:
            return data
    return output.content


def replayed(request: ToolCallRequest, stored: Any) -> Any:
    if isinstance(stored, dict) and stored.get(KIND) == "output":
        return _restored(stored["output"])
    return tool_message(
        request, _as_content(stored) if isinstance(stored, dict | list) else as_text(stored)
    )


def _as_content(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False)


def _stored(value: Any) -> Any:
    if isinstance(value, BaseMessage):
        return {KIND: "message", "fields": message_to_dict(value)}
    if isinstance(value, Command):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {KIND: "command", "fields": _stored(fields)}
    if isinstance(value, Send):
        return {KIND: "send", "fields": _stored({"node": value.node, "arg": value.arg})}
    if isinstance(value, dict):
        fields = {key: _stored(item) for key, item in value.items()}
        return {KIND: "dict", "fields": fields} if KIND in value else fields
    return [_stored(item) for item in value] if isinstance(value, list | tuple) else value


def _restored(data: Any) -> Any:
    match data:
        case {"$langchain": "message", "fields": fields}:
            return messages_from_dict([fields])[0]
        case {"$langchain": "command", "fields": fields}:
            return Command(**_restored(fields))
        case {"$langchain": "send", "fields": fields}:
            return Send(fields["node"], _restored(fields["arg"]))
        case {"$langchain": "dict", "fields": fields} | (dict() as fields):
            return {key: _restored(item) for key, item in fields.items()}
        case list():
            return [_restored(item) for item in data]
    return data
