"""Reading the commands in the documentation."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def snippets(page, heading=None):
    """The shell blocks of a page, or of one of its sections."""
    text = (ROOT / "docs" / page).read_text()
    if heading:
        text = text.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
