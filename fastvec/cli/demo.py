"""`fastvec demo`: trains on text that every installation already has."""

import os
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import fastvec as fv
from fastvec.cli.common import CommandReport, Subparsers, add_command, progress_option
from fastvec.core.formatting import format_table
from fastvec.datasets import new_paragraphs, package_folder, read_sources

QUERY_WORDS = ["matrix", "integer", "socket", "error", "gaussian", "directory", "largest", "three"]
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
    seen: set[str] = set()
    for folder in Path(os.__file__).parent, package_folder("numpy"), package_folder("scipy"):
        for _, source in read_sources(folder):
            yield from new_paragraphs("\n\n".join(source.split('"""')[1::2]), seen)
