"""The fields of a tool that look like personal data, for a first policy to mask."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from authz.masks import mask_path, words_of
from authz.review.value_types import Described

MAX_DEPTH = 4

_PERSONAL = re.compile(
    r"(\b(phone|telephone|tel|mobile|cellphone|e ?mail( address)?|ssn|social security|passport|iban"
    r"|cvv|cvc|pin|dob|birthday|birth ?date|date of birth|(id|identity) ?card|(national|tax) id"
    r"|(credit|debit|bank) ?card|bank account|(id|card|account) (?=n(umber|um|o)))"
    r"( ?(number|num|no))?s?|手机号?|电话|号码|身份证号?|护照号?|银行卡|卡号|邮箱|生日)$"
)


def personal_paths(root: str, schema: Any) -> list[str]:
    """As `mask` takes them. `root` is `args` or `result`."""
    return _writable(_fields(Described(schema), (root,)))


def personal_among(paths: Iterable[tuple[str, ...]]) -> list[str]:
    """As `personal_paths`, for the fields that recorded calls had."""
    return _writable(path for path in paths if _PERSONAL.search(words_of(path[-1])))


def _writable(paths: Iterable[tuple[str, ...]]) -> list[str]:
    texts = []
    for path in paths:
        with suppress(ValueError):
            if mask_path(text := ".".join(path)) == path:
                texts.append(text)
    return texts


def _fields(value: Described, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if "array" in (value.types or ()):
        value = value.item()
    for name in dict.fromkeys(value.field_names if len(path) <= MAX_DEPTH else ()):
        field = value.field(name)
        is_data = not field.choices and field.types != {"boolean"}
        if is_data and _PERSONAL.search(words_of(name)):
            yield (*path, name)
        else:
            yield from _fields(field, (*path, name))
