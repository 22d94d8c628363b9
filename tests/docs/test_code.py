"""Each page's Python blocks, and the `fastvec` lines of its sh blocks, run in order.

A page starts with no names, in a new folder that holds the files of `inputs`.
"""

import gzip
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastvec as fv
from fastvec.cli import main

ROOT = Path(__file__).parents[2]


def read_steps(page):
    """Yield each step's language, first line number and code."""
    text = page.read_text("utf-8")
    for block in re.finditer(r"^```(python|sh)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        language, code = block.groups()
        line = text.count("\n", 0, block.start(2)) + 1
        if language == "python":
            yield language, line, code
        else:
            for command in re.findall(r"^fastvec (?!demo)(.*)", code.replace("\\\n", ""), re.M):
                yield language, line, command


STEPS = {
    page: [*read_steps(page)] for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Tiny files under the names that the pages use. Their text has every word of the code."""
    folder, rng = tmp_path_factory.mktemp("inputs"), np.random.default_rng(0)
    code = " ".join(code for steps in STEPS.values() for *_, code in steps)
    words = sorted(set(re.findall(r"[a-z]+", code.lower())))
    tokens = rng.permutation(words * 8)
    lines = [" ".join(line) for line in np.array_split(tokens, len(tokens) // 12)]
    reviews = [json.dumps({"text": line, "label": i % 2}) for i, line in enumerate(lines)]
    texts = {
        **dict.fromkeys(["corpus.txt", "test.txt", "wiki.txt", "text8"], lines),
        **dict.fromkeys(["reviews.jsonl", "reviews/1.jsonl"], reviews),
        "labelled.txt": [f"__label__{'ab'[i % 2]} {line}" for i, line in enumerate(lines)],
        "raw-chinese.txt": ["我们喜欢这本书，他们喜欢那个酒店。"] * 10,
        "questions-words.txt": [": family", "man woman king queen", "boy girl father mother"],
        "wordsim353.tsv": [f"{words[i]}\t{words[-i]}\t{i}" for i in range(1, 10)],
    }
    for name in "reviews", "docs":
        (folder / name).mkdir()
    for name, rows in texts.items():
        (folder / name).write_text("\n".join(rows), "utf-8")
    (folder / "wiki.txt.gz").write_bytes(gzip.compress((folder / "wiki.txt").read_bytes()))

    vectors = fv.Word2Vec(40, random_state=0).fit(lines).vectors_
    for name in "vectors.fv", "wiki.fv":
        vectors.save(folder / name)
    for name, shape in {"images.npy": (200, 8, 8), "x.npy": (200, 5), "y.npy": (200, 3)}.items():
        np.save(folder / name, rng.random(shape))
    table = pd.DataFrame(rng.random((200, 4)), columns=[*"abcd"])
    table["species"] = rng.choice(["ash", "elm", "oak"], len(table))
    for name in "table.csv", "train.csv", "test.csv":
        table.to_csv(folder / name, index=False)
    return folder


@pytest.mark.parametrize(
    "page", [page for page in STEPS if STEPS[page]], ids=lambda page: str(page.relative_to(ROOT))
)
def test_the_page_runs_as_written(page, inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "page"))
    names = {"__name__": "__main__"}
    for language, line, code in STEPS[page]:
        assert "://" not in code, "code that needs another machine belongs in a `text` block"
        if "import torch" in code:
            pytest.importorskip("torch")
        if language == "python":
            exec(compile("\n" * (line - 1) + code, page, "exec"), names)
        else:
            assert main(shlex.split(code, comments=True)) == 0, code
