import re
from pathlib import Path


def page(name):
    return (Path(__file__).parents[2] / "docs" / f"{name}.md").read_text()


def snippets(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def python_of(name):
    """What the page's Python defines."""
    defined = {}
    exec("\n".join(snippets(name, "python")), defined)
    return defined
