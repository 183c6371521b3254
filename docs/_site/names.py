"""Code that spells a public name, such as `gq.fit` or `LENLinear`, links to its reference."""

import re

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.nodes import make_refnode

# A bare name is looked for in these, in order.
HOMES = ("", ".nn", ".groups", ".theory", ".data", ".report", ".interop")
NAME = re.compile(r"(gq\.|gequiv\.)?([\w.]+)(\(.*\))?", re.S)


def link(app: Sphinx, tree: nodes.document, page: str) -> None:
    entries = app.env.domains["py"].objects
    for code in list(tree.findall(nodes.literal)):
        found = NAME.fullmatch(code.astext())
        if not found or isinstance(code.parent, nodes.reference | nodes.title):
            continue
        package, name, call = found.groups()
        # Elsewhere, a word such as `board` or `delta` is as likely to be a variable.
        if not (package or call or name[0].isupper() or "_" in name or page == "docs/api"):
            continue
        known = [entries[key] for home in HOMES if (key := f"gequiv{home}.{name}") in entries]
        if known:
            target = known[0].docname, known[0].node_id
            code.replace_self(make_refnode(app.builder, page, *target, code.deepcopy()))


def setup(app: Sphinx) -> None:
    app.connect("doctree-resolved", link)
