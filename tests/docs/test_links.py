"""The pages work as plain Markdown on a code host. `make docs` checks them as a site."""

import inspect
import re
from pathlib import Path

import pytest

import fastvec as fv

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def relative_links(page):
    """Yield the file and the anchor of each."""
    for link in re.findall(r"\]\(([^):]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        yield (page.parent / (path or page.name)).resolve(), anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_anchors_exist(page):
    for target, anchor in relative_links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), target


def test_the_reference_lists_the_public_names_and_no_others():
    public = set()
    for name in fv.__all__:
        value = getattr(fv, name)
        public |= (
            {f"{name}.{part}" for part in value.__all__} if inspect.ismodule(value) else {name}
        )
    cells = re.findall(r"^\| (`.*?) \|", prose(ROOT / "docs/reference/index.md"), re.MULTILINE)
    assert set(re.findall(r"`(?:fv\.)?(.*?)`", " ".join(cells))) == public
