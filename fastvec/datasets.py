"""Sample text that needs no download: the docstrings of installed packages."""

import importlib.util
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

__all__ = ["Docstrings", "docstrings"]

SKIPPED_FOLDERS = {"test", "tests", "site-packages", "dist-packages", "__pycache__"}
# SciPy and scikit-learn keep their copies of other libraries in these folders.
VENDORED_FOLDERS = {"_external", "_lib", "externals"}
# A public definition at the top level. The lines of its signature are indented or close a bracket.
DEFINITION = re.compile(
    r'\n(?:def|class) ([a-zA-Z]\w*)(?:[^\n]|\n[ )](?! *(?:def |r?""")))*?:\n+ +r?"""(.*?)"""', re.S
)
# NumPy's layout ends with citations and code, which are not prose.
LAST_SECTIONS = re.compile(r"^ *(?:References|Examples)\n *-+\n.*", re.S | re.M)
# These lines are headings, directives, placeholders, and the names and types of parameters.
MARKUP = re.compile(r"^ *(?:\w[\w ]*\n *-{3,}|\.\. .*|%\(\w+\)s|[\w*]+(?:, \w+)* : .*)$", re.M)


@dataclass(frozen=True, repr=False)
class Docstrings:
    """Documents with a name and a label each, as three lists of one length.

    Attributes
    ----------
    names : list of str
        A distinct name for each function or class, such as `"scipy.linalg.solve"`.
    texts : list of str
        The prose of each docstring, with a line for each paragraph.
    modules : list of str
        The package and subpackage of each, such as `"scipy.linalg"`.

    Examples
    --------
    >>> import fastvec as fv
    >>> docs = fv.datasets.docstrings("scipy.linalg")
    >>> docs.modules[docs.names.index("scipy.linalg.solve")]
    'scipy.linalg'
    """

    names: list[str]
    texts: list[str]
    modules: list[str]

    def __repr__(self) -> str:
        return f"<Docstrings: {len(self.texts):,} texts from {len(set(self.modules)):,} modules>"


def docstrings(*packages: str) -> Docstrings:
    """Read the docstrings of installed packages, as a small corpus to try things on.

    There is a document for each public function and class at the top level of a source file.
    Examples, references and markup are left out, and a paragraph that recurs is kept only once.
    The texts follow the installed versions, whose files are read and not imported.

    Parameters
    ----------
    *packages : str
        Names of packages or subpackages, such as `"scipy.stats"`. The default is SciPy and
        scikit-learn, which are installed with fastvec.

    Returns
    -------
    Docstrings
        The `names`, `texts` and `modules` of the documents.

    Examples
    --------
    >>> import fastvec as fv
    >>> docs = fv.datasets.docstrings("scipy.stats", "scipy.signal")
    >>> sorted(set(docs.modules))
    ['scipy.signal', 'scipy.stats']
    >>> "spectrum" in fv.Corpus(docs.texts, tokenizer="words").keys
    True
    """
    docs = Docstrings([], [], [])
    seen_names: set[str] = set()
    seen_paragraphs: set[str] = set()
    for package in packages or ("scipy", "sklearn"):
        for module, source in _modules(package):
            for name, docstring in DEFINITION.findall(source):
                if f"{module}.{name}" in seen_names:
                    continue
                prose = MARKUP.sub("", LAST_SECTIONS.sub("", docstring))
                if text := "\n".join(new_paragraphs(prose, seen_paragraphs)):
                    seen_names.add(f"{module}.{name}")
                    docs.names.append(f"{module}.{name}")
                    docs.texts.append(text)
                    docs.modules.append(".".join(module.split(".")[:2]))
    return docs


def new_paragraphs(docstring: str, seen: set[str]) -> Iterator[str]:
    """Yield each paragraph of prose that is not in `seen`, on one line, and add it there."""
    for paragraph in re.split(r"\n\s*\n", docstring):
        line = " ".join(paragraph.split())
        if line and ">>>" not in line and line not in seen:
            seen.add(line)
            yield line


def read_sources(root: Path) -> Iterator[tuple[Path, str]]:
    """Yield the path and the text of each .py file below a folder, in order and without tests."""
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = sorted(set(subfolders) - SKIPPED_FOLDERS)
        for name in sorted(names):
            if name.endswith(".py"):
                path = Path(folder, name)
                yield path, path.read_text("utf-8", errors="replace")


def package_folder(package: str) -> Path:
    """Return the folder of an installed package or subpackage, without importing it."""
    if not isinstance(package, str):
        raise TypeError(f"pass each package's name as a string of its own, not {package!r}")
    top, *below = package.split(".")
    spec = importlib.util.find_spec(top) if top else None
    for location in (spec and spec.submodule_search_locations) or []:
        if (folder := Path(location, *below)).is_dir():
            return folder
    raise ValueError(f"{package!r} is not an installed package, such as 'scipy' or 'scipy.stats'")


def _modules(package: str) -> Iterator[tuple[str, str]]:
    """Yield each source file's text, after the name of the public subpackage that holds it."""
    root = package_folder(package)
    for path, source in read_sources(root):
        folders = path.parent.relative_to(root).parts
        if VENDORED_FOLDERS.isdisjoint(folders):
            public = [name for name in folders if not name.startswith("_")]
            yield ".".join([package, *public]), source
