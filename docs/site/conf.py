"""Sphinx's settings for `make docs`. The source folder is the repository's root."""

import importlib.metadata

import pydantic

project = "Chinese Ten"
release = importlib.metadata.version("ten-chinese-env")

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
include_patterns = ["README.md", "CHANGELOG.md", "checkpoints/README.md", "docs/**"]
exclude_patterns = [".*", "build", "runs"]  # so that these are not searched
root_doc = "docs/site/contents"

myst_heading_anchors = 3  # links name a heading as they do on GitHub
myst_enable_extensions = ["html_image"]

smartquotes = False  # quotation marks often enclose a value that is to be typed
default_role = "literal"  # in a docstring, single backticks mark code
napoleon_use_param = False  # which lets arguments share a description
autodoc_default_options = {"undoc-members": True, "member-order": "bysource"}
autodoc_typehints = "none"

html_theme = "furo"
html_title = f"{project} {release}"
html_extra_path = ["index.html"]
html_show_copyright = False


def list_settings(app, what, name, value, options, lines):
    """Add the descriptions of a pydantic model's fields to its docstring."""
    if what == "class" and issubclass(value, pydantic.BaseModel):
        fields = value.model_fields.items()
        lines += ["", *(f"* `{key}`: {field.description}" for key, field in fields), ""]


def setup(app):
    app.connect("autodoc-process-docstring", list_settings)
