"""The book's settings for Sphinx. Build it with `make html`."""

from typing import Any

from sphinx.application import Sphinx

import ritzlib

project = "ritzlib"
author = "The ritzlib contributors"
release = ritzlib.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "notebooks.tools.book.links"]
exclude_patterns = ["static"]

nb_execution_mode = "off"
nb_merge_streams = True
nb_render_markdown_format = "myst"  # for the tables and formulas in outputs
myst_enable_extensions = ["dollarmath", "html_image"]
myst_dmath_double_inline = True  # as in Jupyter, $$…$$ needs no blank line before it
myst_all_links_external = True  # our extension resolves them

default_role = "py:obj"
autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give the types, with shapes
autodoc_inherit_docstrings = False  # leaves out what each domain does only for the solvers
autodoc_preserve_defaults = True
napoleon_google_docstring = False
toc_object_entries_show_parents = "hide"

html_theme = "sphinx_book_theme"
html_title = "The Deep Ritz method for multiple eigenvalue problems"
html_theme_options = {"use_download_button": False, "navbar_persistent": []}
html_context = {"default_mode": "light"}
html_static_path = ["static"]
html_css_files = ["book.css"]
html_use_index = html_domain_indices = False  # the search serves
html_copy_source = False
html_show_copyright = False

# The copy of MathJax 2 in jupyter-server-mathjax, which has one font.
myst_update_mathjax = False
mathjax_path = "mathjax/MathJax.js?config=TeX-AMS-MML_HTMLorMML-full"
mathjax2_config = {
    "HTML-CSS": {"availableFonts": [], "preferredFont": None, "webFont": "STIX-Web", "imageFont": None, "scale": 90},
    "fast-preview": {"disabled": True},
    "tex2jax": {"processClass": "math"},
    "messageStyle": "none",
}


def keep_absolute_values(*event: Any) -> None:
    """Our docstrings write |x|, which reStructuredText takes for a substitution. A look-alike bar does no harm."""
    lines = event[-1]
    prose = lines.index("Examples") if "Examples" in lines else len(lines)
    lines[:prose] = [line.replace("|", "\N{DIVIDES}") for line in lines[:prose]]


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-docstring", keep_absolute_values, priority=400)  # before napoleon
