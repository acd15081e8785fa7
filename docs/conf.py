"""Sphinx configuration of the manual. `make docs` builds it into build/site, without network access."""

import re

from sphinx.application import Sphinx

import fnocheck

project = "fnocheck"
release = fnocheck.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_click"]

default_role = "code"  # Docstrings mark code with single backticks, as in Markdown.
smartquotes = False  # It would turn the two hyphens of an option into a dash.
myst_heading_anchors = 3  # The anchors are the same as GitHub's.

add_module_names = False
autodoc_default_options = {"members": True, "special-members": "__call__", "member-order": "bysource"}
autodoc_inherit_docstrings = False
autodoc_preserve_defaults = True
maximum_signature_line_length = 100
napoleon_use_ivar = True
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"fnocheck {release}"
html_show_copyright = False

_MARKUP_PATTERN = re.compile(
    r"""
    (                               # Group 1 is left as it is:
        ^[ ]*>>>.*?(?:\n[ ]*\n|\Z)  # a doctest,
        | `[^`]*`                   # a code span,
        | ^[ ]*\*{1,2}\w+:          # the name of a variadic parameter,
        | ^\.\.[ ][^\n]*            # or a directive.
    )
    | [*|] | (?<=[^\W_])_\b         # These would start emphasis, a substitution or a link.
    """,
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)


def escape_markup(lines: list[str]) -> None:
    """Escape reStructuredText markup in place, so that (batch, *grid), |k| and gamma_{j} appear as they are written."""
    lines[:] = _MARKUP_PATTERN.sub(lambda match: match[1] or f"\\{match[0]}", "\n".join(lines)).split("\n")


def setup(app: Sphinx) -> None:
    """Apply `escape_markup` to docstrings, before napoleon adds its own markup, and to the commands' help texts."""
    app.connect("autodoc-process-docstring", lambda *arguments: escape_markup(arguments[-1]), priority=400)
    for event in ("sphinx-click-process-description", "sphinx-click-process-options"):
        app.connect(event, lambda *arguments: escape_markup(arguments[-1]))
