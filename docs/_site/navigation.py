"""The sidebar follows the README's tables of pages, so the Markdown needs nothing for Sphinx."""

import re
from pathlib import Path

from sphinx.application import Sphinx

FIRST_IN_ROW = re.compile(r"^\| \[.*?\]\(([\w/-]+)\.md\)", re.M)


def toctree(pages: list[str], *options: str) -> str:
    return "\n".join(["", "```{toctree}", ":hidden:", *options, "", *pages, "```", ""])


def add_contents(app: Sphinx, page: str, source: list[str]) -> None:
    if page == "README":
        for section in source[0].split("\n### ")[1:]:
            if pages := FIRST_IN_ROW.findall(section):
                source[0] += toctree(pages, f":caption: {section.splitlines()[0]}")
    elif page == "docs/api":
        modules = sorted(Path(app.srcdir).glob("docs/reference/*.rst"), key=lambda path: path.stem)
        source[0] += toctree([f"reference/{path.stem}" for path in modules])


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_contents)
