"""`fastvec demo`: trains on text that every installation already has."""

import importlib.util
import os
import re
import time
from argparse import Namespace
from collections.abc import Iterator

import fastvec as fv
from fastvec.cli.common import CommandReport, Subparsers, add_command, progress_option
from fastvec.core.formatting import format_table

QUERY_WORDS = ["matrix", "integer", "socket", "error", "gaussian", "directory", "largest", "three"]
SKIPPED_FOLDERS = {"test", "tests", "site-packages", "dist-packages", "__pycache__"}
EPOCHS = 15


def register(commands: Subparsers) -> None:
    add_command(commands, demo)


def demo(args: Namespace) -> CommandReport:
    """Train on the docstrings of Python, NumPy and SciPy, and show some neighbours."""
    from fastvec._native import ISA
    from fastvec.core.threads import count_threads

    progress = progress_option(args)
    corpus = fv.Corpus(docstring_paragraphs(), tokenizer="words", lowercase=True, progress=progress)
    start = time.perf_counter()
    vectors = fv.Word2Vec(epochs=EPOCHS, min_count=10, progress=progress).fit(corpus).vectors_
    seconds = time.perf_counter() - start
    words_per_second = EPOCHS * corpus.n_tokens / seconds
    neighbors = {
        word: [key for key, _ in vectors.most_similar(word, 6)]
        for word in QUERY_WORDS
        if word in vectors
    }
    rows = [(word, ", ".join(map(str, keys))) for word, keys in neighbors.items()]
    lines = [
        f"Read {corpus.n_tokens:,} words from the docstrings of Python, NumPy and SciPy.",
        f"Trained {len(vectors):,} vectors for {EPOCHS} epochs in {seconds:.1f} s: "
        f"{words_per_second:,.0f} words a second ({count_threads(-1)} threads, {ISA}).",
        "",
        format_table(rows, n_flush_left=2),
    ]
    data = {"words_per_second": words_per_second, "neighbors": neighbors}
    return CommandReport(data, "\n".join(lines))


def docstring_paragraphs() -> Iterator[str]:
    """Yield each distinct paragraph of prose in the docstrings. Files are read, not imported."""
    seen = set()
    for path in library_source_files():
        with open(path, encoding="utf-8", errors="replace") as file:
            docstrings = file.read().split('"""')[1::2]
        for paragraph in re.split(r"\n\s*\n", "\n\n".join(docstrings)):
            if ">>>" not in paragraph and paragraph not in seen:
                seen.add(paragraph)
                yield paragraph


def library_source_files() -> Iterator[str]:
    """Yield the paths of the .py files of the standard library, NumPy and SciPy, without tests."""
    specs = filter(None, map(importlib.util.find_spec, ["numpy", "scipy"]))
    for top_file in [os.__file__, *(str(spec.origin) for spec in specs)]:
        for folder, subfolders, names in os.walk(os.path.dirname(top_file)):
            subfolders[:] = sorted(set(subfolders) - SKIPPED_FOLDERS)
            for name in sorted(names):
                if name.endswith(".py"):
                    yield os.path.join(folder, name)
