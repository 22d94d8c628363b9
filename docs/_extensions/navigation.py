"""Builds the sidebar from the links of each `index.md`, so that the pages stay plain Markdown.

A page belongs to the nearest index above it. An index lists its pages in the order of its links to
them, and then any that it does not link to.
"""

import posixpath
import re
from pathlib import PurePosixPath

from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment


def is_index(page: str) -> bool:
    return posixpath.basename(page) == "index"


def parent_of(page: str, pages: set[str]) -> str | None:
    indexes = (str(folder / "index") for folder in PurePosixPath(page).parents)
    return next((index for index in indexes if index in pages and index != page), None)


def add_toctree(app: Sphinx, page: str, source: list[str]) -> None:
    if not is_index(page):
        return
    pages = app.env.found_docs
    children = sorted((child for child in pages if parent_of(child, pages) == page), key=str.lower)
    links = [
        posixpath.normpath(posixpath.join(posixpath.dirname(page), link))
        for link in re.findall(r"\]\(([^)#]+)\.md\)", source[0])
    ]
    children.sort(key=lambda child: links.index(child) if child in links else len(links))
    entries = "".join(f"/{child}\n" for child in children)
    source[0] += f"\n\n```{{toctree}}\n:hidden:\n\n{entries}```\n"


def outdated_indexes(
    app: Sphinx, env: BuildEnvironment, added: set[str], changed: set[str], removed: set[str]
) -> list[str]:
    """Return the indexes that must be read again, which is all of them if a page came or went."""
    return [page for page in env.found_docs if is_index(page)] if added or removed else []


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("source-read", add_toctree)
    app.connect("env-get-outdated", outdated_indexes)
    return {"parallel_read_safe": True}
