"""Taking email addresses out of text that no customer's erasure would reach."""

import re

# Chinese puts no space around an address, so a change of script counts as its edge.
_HAN = r"[\u3400-\u9fff]"
_OTHER = rf"(?!{_HAN})[\w-]"
_LABEL = rf"(?:(?:{_OTHER}){{1,63}}|{_HAN}{{1,63}})"
_ADDRESS = re.compile(
    rf"(?:(?:{_OTHER}|[.+%']){{1,64}}|{_HAN}{{1,64}})[@\uff20]{_LABEL}(?:[.\uff0e]{_LABEL})+"
)


def without_addresses(text: str) -> str:
    return _ADDRESS.sub("[address]", text)
