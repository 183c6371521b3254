"""Formulas become MathML as the site is built, so it needs no script and a wrong one fails."""

import re

from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator


def write(translator: HTML5Translator, node: nodes.Element) -> None:
    is_block = isinstance(node, nodes.math_block)
    markup = tex2mathml(node.astext(), as_block=is_block)
    # A browser would space a bar as a relation, and stretch it to the whole formula.
    markup = re.sub("<mo[^>]*>([|‖])", r'<mo lspace="0" rspace="0" stretchy="false">\1', markup)
    translator.body.append(f'<div class="formula">{markup}</div>' if is_block else markup)
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("mathml", (write, None), (write, None))
