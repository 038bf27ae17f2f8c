"""The documentation, and running the snippets in it. Pages are named by their path from `ROOT`."""

import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def page(path):
    return (ROOT / path).read_text(encoding="utf-8")


def snippets(path, language, heading=None):
    """The code blocks of a page, or of one of its sections."""
    text = page(path)
    if heading:
        text = text.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    found = re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
    assert found, f"{path} has no such {language} block"
    return found


def python_of(path):
    """What the page's Python defines."""
    defined = {}
    exec("\n".join(snippets(path, "python")), defined)
    return defined


def shell(site, *scripts, folder=ROOT, **variables):
    """What the scripts print. Every command must succeed. FOUREYES_URL is the first server's."""
    url = {"FOUREYES_URL": site.servers[0].url} if site.servers else {}
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", "".join(scripts)],
        cwd=folder,
        env=site.environment(**url | variables),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
