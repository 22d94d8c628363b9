"""Sphinx's settings for the manual. `make docs` builds it into build/docs/html."""

import sys
from pathlib import Path

import fastvec

sys.path.insert(0, str(Path(__file__).parent / "_extensions"))

project = "fastvec"
release = fastvec.__version__
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "navigation",
    "reference",
    "links",
]

# The pages are GitHub's Markdown, and their links use GitHub's anchors.
myst_heading_anchors = 4
myst_enable_extensions = ["alert", "strikethrough"]
smartquotes_action = "D"  # Only dashes change, since a value in quotes must stay as it is typed.
highlight_language = "none"

# The docstrings have NumPy's layout, put code in single backticks, and give each type in words.
default_role = "literal"
napoleon_google_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = False
napoleon_use_rtype = False
autodoc_typehints = "none"
autodoc_member_order = "groupwise"
autodoc_default_options = {"members": True, "inherited-members": True}
toc_object_entries_show_parents = "hide"
python_maximum_signature_line_length = 100

html_theme = "furo"
html_title = f"fastvec {release}"
html_static_path = ["_static"]
html_css_files = ["tables.css"]
html_show_copyright = False
html_copy_source = False
