"""What a review finds."""

from typing import NamedTuple

from authz.yaml_document import Path

LIKELY_TYPO = 0.8
"""How alike two words are, from 0 to 1, when one is taken for a misspelling of the other."""


class Remark(NamedTuple):
    """A mistake refuses a new policy. Any other remark is a warning."""

    path: Path
    message: str
    is_mistake: bool


def mistake(path: Path, message: str) -> Remark:
    return Remark(path, message, True)


def warning(path: Path, message: str) -> Remark:
    return Remark(path, message, False)
