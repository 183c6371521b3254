"""An NNX layer shows the arguments of its `__init__`, which Flax's metaclass would hide."""

from flax import nnx
from sphinx.application import Sphinx
from sphinx.util.inspect import signature, stringify_signature


def of_init(app: Sphinx, kind: str, name: str, value: object, *_: object) -> tuple | None:
    if not (isinstance(value, type) and issubclass(value, nnx.Module)):
        return None
    arguments = signature(value.__init__, bound_method=True)
    return stringify_signature(arguments, show_annotation=False), None


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-signature", of_init)
