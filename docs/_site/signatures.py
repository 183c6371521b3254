"""Signatures as a user would type them."""

import re

from flax import nnx
from sphinx.application import Sphinx
from sphinx.util.inspect import signature, stringify_signature


def readable(
    app: Sphinx, kind: str, name: str, value: object, options: object, text: str | None, result: str
) -> tuple[str | None, str]:
    if isinstance(value, type) and issubclass(value, nnx.Module):  # Flax's metaclass hides it
        arguments = signature(value.__init__, bound_method=True)
        text = stringify_signature(arguments, show_annotation=False)
    text = text and re.sub(r"parent=<.*?>, ", "", text)  # Linen fills it in
    return text and re.sub(r"<class '([\w.]+)'>", r"\1", text), result


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-signature", readable)
