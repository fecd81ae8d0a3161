"""How Sphinx makes a site of the manual. `./run manual` calls it."""

from typing import Any

from docutils import nodes
from latex2mathml.converter import convert

project = "Harmonium"
root_doc = "docs/index"
include_patterns = ["docs/**.md", "README.md", "CHANGELOG.md"]
extensions = ["myst_parser"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
suppress_warnings = ["misc.highlighting_failure"]
html_theme = "furo"
html_title = "Harmonium"
html_show_copyright = False
html_math_renderer = "mathml"


def write_formula(writer: Any, node: nodes.Element) -> None:
    """As MathML, which browsers typeset with no script and no network."""
    if isinstance(node, nodes.math_block):
        writer.body.append(f'<div style="overflow-x: auto; padding: 0.5em 0">{convert(node.astext(), display="block")}</div>')
    else:
        writer.body.append(convert(node.astext()))
    raise nodes.SkipNode


def setup(app: Any) -> None:
    app.add_html_math_renderer("mathml", (write_formula, None), (write_formula, None))
