"""The layout of docs/internals/architecture.md: layers, no import cycle, and small folders."""

import ast
import graphlib
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# A package imports only from those before it.
LAYERS = [
    "_old_pickles",
    "_native",
    "core",
    "io",
    "linalg",
    "search",
    "base",
    "distributed",
    "text",
    "vectors",
    "nn",
    "embed",
    "reduce",
    "analysis",
    "loading",
    "datasets",
    "plot",
    "cli",
    "__main__",
]
MAX_FILES = 15
SOURCE_SUFFIXES = {".py", ".pyi", ".pyx", ".pxd", ".pxi", ".h"}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "fastvec").rglob("*.py")
    if path != ROOT / "fastvec/__init__.py"
}


def imports(module):
    """Return the modules that one imports: also inside functions, and for type checking."""
    found = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            found |= {name if name in MODULES else node.module for name in names}
    return found & MODULES.keys()


def layer(module):
    return LAYERS.index(module.split(".")[1])


def test_no_package_imports_from_a_later_one():
    upward = [(a, b) for a in MODULES for b in imports(a) if layer(b) > layer(a)]
    assert upward == []


def test_there_is_no_import_cycle():
    order = graphlib.TopologicalSorter({module: imports(module) for module in MODULES})
    assert len(list(order.static_order())) == len(MODULES)


@pytest.mark.parametrize("tree", ["fastvec", "src_c", "tests"])
def test_no_folder_is_crowded(tree):
    sizes = Counter(
        path.parent.relative_to(ROOT)
        for path in (ROOT / tree).rglob("*")
        if path.suffix in SOURCE_SUFFIXES and path.stem != "__init__"
    )
    assert {folder: size for folder, size in sizes.items() if size > MAX_FILES} == {}
