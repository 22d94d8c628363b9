"""Each page's Python blocks, and the `fastvec` lines of its sh blocks, run in order.

A page starts with no names, in a new folder. For the tutorial and the guides that folder is empty,
and their output is checked as `pages.py` describes. Other pages get the files of `inputs`.
"""

import gzip
import json
import re
import shutil
import warnings

import numpy as np
import pandas as pd
import pytest

import fastvec as fv
from tests.docs.pages import (
    GUIDES,
    ROOT,
    STEPS,
    find_difference,
    pictures_of,
    read_steps,
    run_steps,
    with_outputs,
)

OTHER_PAGES = [page for page in STEPS if STEPS[page] and page not in GUIDES]


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Tiny files under the names that the pages use. Their text has every word of the code."""
    folder, rng = tmp_path_factory.mktemp("inputs"), np.random.default_rng(0)
    code = " ".join(step.code for page in OTHER_PAGES for step in STEPS[page])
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


@pytest.mark.parametrize("page", OTHER_PAGES, ids=name_of)
def test_the_page_runs_as_written(page, inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "page"))
    run_steps(page)


@pytest.mark.parametrize("page", GUIDES, ids=name_of)
def test_the_guide_gives_the_output_that_it_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings():
        # A reader would see these.
        warnings.simplefilter("error", UserWarning)
        warnings.simplefilter("error", FutureWarning)
        outputs = run_steps(page)
    for step, printed in zip(STEPS[page], outputs, strict=True):
        difference = find_difference(step, printed)
        assert not difference, f"line {step.line}: {difference}. See `make guides`.\n{printed}"
    assert [name for name in pictures_of(page) if not (tmp_path / name).exists()] == []


def sample_page(note, shown):
    return f"```python\nprint('cat')\n```\n\n{note}```text\n{shown}```\n\nMore.\n"


NUMBERS, WORDS = "<!-- varies by 0.1 -->\n", "<!-- varies by 0.1, and in its words -->\n"


@pytest.mark.parametrize(
    ("note", "printed", "agrees"),
    [
        ("", "cat: dog fox 0.50 90% 1,000\n", True),
        ("", "cat: dog fox 0.51 90% 1,000\n", False),
        (NUMBERS, "cat:  dog fox 0.59 81% 1,090\n", True),
        (NUMBERS, "cat: dog fox 0.61 90% 1,000\n", False),
        (NUMBERS, "cat: dog fox 0.50 79% 1,000\n", False),
        (NUMBERS, "cat: dog fox 0.50 90% 1,110\n", False),
        (NUMBERS, "cat: dog fox nan 90% 1,000\n", False),
        (NUMBERS, "cat: fox dog 0.50 90% 1,000\n", False),
        (WORDS, "cat: owl dog 0.55 90% 1,000\n", True),
        (WORDS, "cat: owl elk 0.50 90% 1,000\n", False),
        (WORDS, "cat: dog fox 0.20 90% 1,000\n", False),
        (WORDS, "cat: dog fox 0.50 90% 1,000\nmore\n", False),
    ],
)
def test_an_output_may_vary_only_as_its_note_says(note, printed, agrees):
    (step,) = read_steps(sample_page(note, "cat: dog fox 0.50 90% 1,000\n"))
    assert (find_difference(step, printed) is None) == agrees


def test_a_refresh_changes_only_the_outputs():
    old = sample_page(NUMBERS, "old\n") + sample_page("", "")
    new = sample_page(NUMBERS, "a\nb\n") + sample_page("", "c\n")
    assert with_outputs(old, ["a\nb\n", "c\n"]) == new
