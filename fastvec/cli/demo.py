"""`fastvec demo`: trains on text that every installation already has."""

import importlib.util
import os
import re
import time
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import fastvec as fv
from fastvec.cli.common import Output, add_command

WORDS = ["matrix", "integer", "socket", "error", "gaussian", "directory", "largest", "three"]
SKIPPED_FOLDERS = {"test", "tests", "site-packages", "dist-packages", "__pycache__"}
EPOCHS = 15


def register(commands: Any) -> None:
    add_command(commands, demo)


def demo(args: Namespace) -> Output:
    """Train on the docstrings of Python, NumPy and SciPy, and show some neighbours."""
    from fastvec._native import ISA
    from fastvec.core.threads import count_threads

    corpus = fv.Corpus(paragraphs(), tokenizer="words", lowercase=True)
    start = time.perf_counter()
    vectors = fv.Word2Vec(epochs=EPOCHS, min_count=10).fit(corpus).vectors_
    seconds = time.perf_counter() - start
    speed = EPOCHS * corpus.n_tokens / seconds
    near = {w: [key for key, _ in vectors.most_similar(w, 6)] for w in WORDS if w in vectors}
    lines = [
        f"Read {corpus.n_tokens:,} words from the docstrings of Python, NumPy and SciPy.",
        f"Trained {len(vectors):,} vectors for {EPOCHS} epochs in {seconds:.1f} s: "
        f"{speed:,.0f} words a second ({count_threads(-1)} threads, {ISA}).",
        "",
        *(f"{word:>10}: {', '.join(map(str, keys))}" for word, keys in near.items()),
    ]
    return {"words_per_second": speed, "neighbors": near}, "\n".join(lines)


def paragraphs() -> Iterator[str]:
    """Yield each distinct paragraph of prose. The sources are read, not imported."""
    seen = set()
    for path in source_files():
        with open(path, encoding="utf-8", errors="replace") as file:
            docstrings = file.read().split('"""')[1::2]
        for paragraph in re.split(r"\n\s*\n", "\n\n".join(docstrings)):
            if ">>>" not in paragraph and paragraph not in seen:
                seen.add(paragraph)
                yield paragraph


def source_files() -> Iterator[str]:
    specs = filter(None, map(importlib.util.find_spec, ["numpy", "scipy"]))
    for origin in [os.__file__, *(str(spec.origin) for spec in specs)]:
        for folder, subfolders, names in os.walk(os.path.dirname(origin)):
            subfolders[:] = sorted(set(subfolders) - SKIPPED_FOLDERS)
            yield from (
                os.path.join(folder, name) for name in sorted(names) if name.endswith(".py")
            )
