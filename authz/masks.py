"""Which parts of a call people may not read: paths in the policy, and names of credentials."""

import re
from collections.abc import Iterable
from functools import lru_cache

MaskPath = tuple[str, ...]
"""A part of a call, then the names of fields. A list on the way stands for each of its items."""

PARTS = {"args": "arguments", "facts": "facts", "result": "result"}
"""The first word of a path, and the field of a payload that it means."""
ANY_FIELD = "*"

CREDENTIAL_HINTS = (
    *("passw", "pass_w", "passp", "passc", "pwd", "secret", "token", "key", "credential"),
    *("authoriz", "密", "钥", "令", "u5bc6", "u94a5", "u4ee4"),
)
"""In lower case, JSON that has a field named as a credential has one of these."""

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\x00-\x7f]+")
_CREDENTIAL = re.compile(
    r"(pass ?word|passwd|passphrase|passcode|\bpwd|secret|token|credential|authorization"
    r"|(api|private|access|secret) ?key|密码|密钥|秘钥|口令|令牌)s?"
    r"( ?(value|string|hash|header|pem|confirm|confirmation|again|old|new))?$"
)
# A place in a list and a count of a model's tokens are no secrets.
_HARMLESS = re.compile(
    r"\b(page|paging|pagination|next|continuation|sync|cursor) ?token$"
    r"|^(?!.*\b(api|access|auth|refresh|bearer) ?tokens$).*tokens$"
)
_EACH_ITEM = re.compile(r"\[\*?\]")


@lru_cache(maxsize=4096)
def mask_path(text: str) -> MaskPath:
    path = tuple(_EACH_ITEM.sub("", text).split("."))
    if path[0] not in PARTS:
        raise ValueError("start a path with args, facts or result, as in args.id_card.")
    if any(
        not name or name != name.strip() or re.search(r"[\[\](),]|.\*|\*.", name) for name in path
    ):
        raise ValueError(
            "write only names with dots between them, as in args.passengers.phone. "
            "A list on the way stands for each of its items."
        )
    return path


def is_within(path: MaskPath, masked: MaskPath) -> bool:
    pairs = zip(path, masked, strict=False)
    return len(path) >= len(masked) and all(wanted in (name, ANY_FIELD) for name, wanted in pairs)


def places_of_fact(name: str, *, is_list: bool) -> list[tuple[MaskPath, MaskPath]]:
    """Where a fact from history has each part of its source, and where the source has it."""
    if not is_list:
        return [(("facts", name), ("result",))]
    return [(("facts", name, PARTS[part]), (part,)) for part in ("result", "args")]


def moved(texts: Iterable[str], old: MaskPath, new: MaskPath) -> dict[str, None]:
    """The paths that mask, under `new`, what these mask under `old`."""
    paths = (path for path in map(mask_path, texts) if is_within(old, path[: len(old)]))
    return dict.fromkeys(".".join((*new, *path[len(old) :])) for path in paths)


def is_credential(name: str) -> bool:
    """Whether a field is named like a password, a token, a secret or a key to an API."""
    return _is_credential(name[-100:])


@lru_cache(maxsize=16384)
def _is_credential(name: str) -> bool:
    words = words_of(name)
    return bool(_CREDENTIAL.search(words)) and not _HARMLESS.search(words)


def words_of(name: str) -> str:
    """`X-API-Key`, `xApiKey` and `x_api_key` all give `x api key`."""
    return " ".join(_WORD.findall(name)).lower()
