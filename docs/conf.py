"""Sphinx's settings for the site, which `scripts/docs` builds."""

import re
import sys
from pathlib import Path

import gequiv

sys.path.append(str(Path(__file__).parent / "_site"))

project = "gequiv"
release = gequiv.__version__
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "formulas",
    "names",
    "navigation",
    "signatures",
]
root_doc = "README"
include_patterns = ["*.md", "docs/**"]
exclude_patterns = [".*", "site", "runs", "docs/_site"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
smartquotes_action = "D"  # dashes alone: a quoted name may be copied into code

default_role = "literal"
add_module_names = False
internal = (Path(__file__).parent / "api.md").read_text().split("## Internal members")[1]
autodoc_default_options = {
    "members": True,
    "special-members": "__call__",
    # What a class has from gequiv's own bases is shown, and what it has from these is not.
    "inherited-members": "Module, Pytree, ModuleBase, BaseException, OSError, tuple, object",
    "exclude-members": ", ".join(
        ["param_dtype", "scope", "setup", *re.findall(r"`(\w+)`", internal)]
    ),
}
autodoc_member_order = "groupwise"
autodoc_typehints = "none"
# Brax needs another JAX, and importing NetKet would change this one's settings.
autodoc_mock_imports = ["brax", "netket"]
napoleon_use_ivar = True
napoleon_use_rtype = False
python_maximum_signature_line_length = 90
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"gequiv {release}"
html_show_copyright = False
html_static_path = ["_site/style.css"]
html_css_files = ["style.css"]
