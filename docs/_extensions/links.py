"""Adds the links that plain Markdown cannot have, and adapts those that leave the manual."""

import os
import re

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx

import fastvec as fv

NAME = re.compile(r"(?P<prefix>fv\.)?(?P<name>[\w.]+)(\(.*\))?")
LINKS_AND_TITLES = (nodes.reference, addnodes.pending_xref, nodes.title)


def public_name(code: str) -> str | None:
    """Return the public name that some code is or calls. A bare `load` could be any method."""
    match = NAME.fullmatch(code)
    if not match or match["name"].partition(".")[0] not in fv.__all__:
        return None
    name = match["name"]
    return name if match["prefix"] or name[0].isupper() or "." in name else None


def link_names(app: Sphinx, doctree: nodes.document) -> None:
    """Link inline code such as `Word2Vec` or `fv.load` to its page in the reference."""
    # The type of a parameter is set as emphasis.
    for code in [*doctree.findall(nodes.literal), *doctree.findall(nodes.emphasis)]:
        name = public_name(code.astext())
        if name and not isinstance(code.parent, LINKS_AND_TITLES):
            link = addnodes.pending_xref(refdomain="py", reftype="obj", reftarget=f"fastvec.{name}")
            code.replace_self(link)
            link += code


def offer_outside_pages(app: Sphinx, doctree: nodes.document) -> None:
    """Offer a page outside docs/, such as CONTRIBUTING.md, as a file, like any other there."""
    for link in list(doctree.findall(addnodes.pending_xref)):
        if link.get("refdomain") == "doc" and os.path.isabs(link["reftarget"]):
            path = os.path.relpath(f"{link['reftarget']}.md", app.srcdir)
            link.replace_self(
                addnodes.download_reference("", "", *link.children, reftarget=f"/{path}")
            )


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("doctree-read", link_names)
    app.connect("doctree-read", offer_outside_pages, priority=400)  # before files are collected
    return {"parallel_read_safe": True}
