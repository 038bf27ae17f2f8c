"""When two JSON values are the same: key order is ignored and 50 equals 50.0, but 1 is not true."""

from decimal import Decimal
from hashlib import sha256
from typing import Any


def same(left: Any, right: Any) -> bool:
    return _canonical(left) == _canonical(right)


def fingerprint(tenant: str, tool: str, arguments: Any) -> str:
    text = _canonical([tenant, tool, arguments])
    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:40]


def _canonical(value: Any) -> str:
    kind = type(value)
    if kind is str:
        return f'{len(value)}"{value}'
    if kind is dict:
        members = [f'{len(key)}"{key}{_canonical(value[key])}' for key in sorted(value)]
        return "{" + "".join(members) + "}"
    if kind is list:
        return "[" + "".join([_canonical(item) for item in value]) + "]"
    if value is None or kind is bool:
        return f"<{value}>"
    # By digits and exponent: `normalize` would round, and writing 1e999999 out would not end.
    mantissa, _, exponent = f"{Decimal(str(value)):e}".partition("e")
    digits = mantissa.replace(".", "").rstrip("0")
    return f"({digits}e{exponent})" if digits.strip("-") else "(0)"
