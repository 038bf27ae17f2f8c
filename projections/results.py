"""Reading a tool's result, or a user's message, as the data that rules see."""

from contextlib import suppress
from typing import Any

from ledger import codec

_MCP_FIELDS = frozenset({"content", "structuredContent", "isError", "resultType", "_meta"})
_BLOCK_TYPES = ("text", "image", "audio", "resource", "resource_link")


def as_data(result: Any) -> Any:
    """JSON text is parsed, and an MCP result is unwrapped. None for one that is an error."""
    if isinstance(result, str):
        return _parsed(result)
    if isinstance(result, list):
        return _of_blocks(result) if _are_blocks(result) else result
    if not (isinstance(result, dict) and result.keys() <= _MCP_FIELDS):
        return result
    blocks, structured = result.get("content"), result.get("structuredContent")
    if not (_are_blocks(blocks) or (not blocks and ("isError" in result or structured))):
        return result
    if result.get("isError"):
        return None
    shown = _of_blocks(blocks or [])
    if structured is None:
        return shown
    # Servers put what is no object under `result`, and show it without.
    is_wrapped = isinstance(structured, dict) and list(structured) == ["result"]
    return as_data(structured["result"]) if is_wrapped and shown != structured else structured


def words_in(body: Any) -> str | None:
    """The text of a message's body. An imported one may have it in parts, beside pictures."""
    if not isinstance(body, dict):
        return None
    if isinstance(text := body.get("text"), str):
        return text
    parts = body.get("content")
    return "\n".join(_texts(parts)) or None if isinstance(parts, list) else None


def _are_blocks(value: Any) -> bool:
    return (
        isinstance(value, list)
        and all(isinstance(each, dict) and each.get("type") in _BLOCK_TYPES for each in value)
        and bool(_texts(value))
    )


def _of_blocks(blocks: list[Any]) -> Any:
    values = list(map(_parsed, _texts(blocks)))
    return values[0] if len(values) == 1 else values


def _texts(blocks: list[Any]) -> list[str]:
    holders = (each.get("resource", each) for each in blocks if isinstance(each, dict))
    texts = (each.get("text") for each in holders if isinstance(each, dict))
    return [text for text in texts if isinstance(text, str)]


def _parsed(text: str) -> Any:
    """Digits alone stay text, since they may be an id."""
    if text.lstrip().startswith(("{", "[", '"')):
        with suppress(codec.BadJSON):
            return codec.loads_untrusted(text.encode(errors="backslashreplace"))
    return text
