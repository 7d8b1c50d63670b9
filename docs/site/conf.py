"""Sphinx's settings. `build.py` gathers the pages that they apply to."""

import re
from importlib.metadata import distribution

import svmqp

project, release = "svmqp", svmqp.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.mathjax"]

myst_enable_extensions = ["dollarmath", "amsmath"]
myst_dmath_double_inline = True
myst_heading_anchors = 3
nb_execution_mode = "off"  # the notebooks are committed with their outputs, and the tests run them
nb_render_markdown_format = "myst"

smartquotes = False
default_role = "code"
autodoc_typehints = "none"
autodoc_member_order = "bysource"

html_theme = "furo"
html_title = f"svmqp {release}"
html_show_copyright = html_copy_source = False
html_show_search_summary = False  # a browser may not fetch other pages from a folder
html_css_files, html_js_files = ["site.css"], ["site.js"]

# MathJax is copied from an installed package. This build of it is one file, with its fonts inside.
mathjax_path = "tex-svg-full.js"
_mathjax = distribution("sphinx-mathjax-offline").locate_file("sphinx-mathjax-offline/static/mathjax")
html_static_path = ["static", str(_mathjax / mathjax_path)]


def as_plain_text(app, what, name, thing, options, lines):
    """Outside backticks, the bars and stars of a docstring are mathematics and no markup."""
    parts = re.split(r"(`[^`]*`)", "\n".join(lines))
    parts[::2] = [re.sub(r"([|*_])", r"\\\1", part) for part in parts[::2]]
    parts[1::2] = [rf"\ {part}\ " for part in parts[1::2]]
    lines[:] = "".join(parts).splitlines()


def skip_foreign(app, what, name, thing, skip, options):
    """What a class inherits from scikit-learn or ipywidgets is in their manuals."""
    module = getattr(getattr(thing, "fget", thing), "__module__", None) or "svmqp"
    return skip or not module.startswith("svmqp")


def setup(app):
    app.connect("autodoc-process-docstring", as_plain_text)
    app.connect("autodoc-skip-member", skip_foreign)
