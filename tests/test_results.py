"""Every result has `to_pandas`, a short `repr`, and HTML in which users' text stays text."""

import pickle
from xml.etree import ElementTree

import numpy as np
import pytest

import fastvec as fv

KEYS = [f"<b>{i}&" for i in range(70)]
VECTORS = fv.Vectors(KEYS, np.random.default_rng(0).standard_normal((70, 3)))
LINES = [KEYS[i % 7 :: 7] for i in range(70)]
SETS = KEYS[:3], KEYS[3:6], KEYS[6:9], [KEYS[9], "<b>unknown"]
QUESTIONS = {KEYS[0]: [KEYS[:4]]}


def classifier():
    return fv.TextClassifier(4, epochs=1).fit(["a b", "c d"] * 5, KEYS[:2] * 5)


RESULTS = {
    "most_similar": lambda: VECTORS.most_similar(KEYS[0], 60),
    "search": lambda: VECTORS.search(KEYS, 4),
    "within": lambda: VECTORS.to_index().within(VECTORS.matrix, 0.9),
    "duplicates": lambda: VECTORS.duplicates(0.97),
    "align": lambda: fv.align(VECTORS, VECTORS),
    "cooccurrence": lambda: fv.cooccurrence(LINES),
    "top_k": lambda: classifier().top_k(["a", "c"], 2),
    "top_k of one text": lambda: classifier().top_k("a", 2),
    "WindowLM.predict": lambda: fv.WindowLM(4, epochs=1).fit(LINES).predict(KEYS[:1]),
    "analogies": lambda: fv.evaluate.analogies(VECTORS, QUESTIONS),
    "section": lambda: fv.evaluate.analogies(VECTORS, QUESTIONS).sections[KEYS[0]],
    "similarity": lambda: fv.evaluate.similarity(
        VECTORS, [(*KEYS[i : i + 2], i) for i in range(5)]
    ),
    "bias.analogies": lambda: fv.bias.analogies(VECTORS, KEYS[:2]),
    "bias.rank": lambda: fv.bias.rank(VECTORS, [1, 0, 0], 60),
    "bias.weat": lambda: fv.bias.weat(VECTORS, *SETS, skip_unknown=True),
    "bias.wefat": lambda: fv.bias.wefat(VECTORS, KEYS, *SETS[:2]),
    "bias.report": lambda: fv.bias.report(VECTORS, VECTORS, KEYS, [1, 0, 0]),
    "compare": lambda: fv.compare(LINES, LINES),
}
TAGS = {"div", "p", "table", "thead", "tbody", "tr", "th", "td"}
WITHOUT_KEYS = {"section", "similarity"}


def parse(result):
    return ElementTree.fromstring(result._repr_html_())


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_shows_as_a_table(name):
    result = RESULTS[name]()
    page = parse(result)
    assert {node.tag for node in page.iter()} <= TAGS
    assert ("<b>" in "".join(page.itertext())) == (name not in WITHOUT_KEYS)
    rows = list(page.iter("tr"))
    assert 2 <= len(rows) <= 51
    assert len(set(map(len, rows))) == 1
    assert len(result.to_pandas())
    assert len(repr(result)) < 4000
    assert "array(" not in repr(result)
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_a_table_says_how_many_rows_it_leaves_out():
    assert parse(RESULTS["search"]())[-1].text == "the first 50 of 280 rows"
    assert repr(RESULTS["bias.wefat"]()).endswith("the first 50 of 70 rows")


def test_empty_results_and_unprintable_keys_show():
    for empty in VECTORS.search([]), VECTORS.most_similar(KEYS[0], 0):
        assert len(list(parse(empty).iter("tr"))) == 1
    odd = fv.Vectors(["a", "b\x00\n"], np.eye(2)).most_similar("a")
    assert next(parse(odd).iter("td")).text == r"b\x00\n"


def test_counts_and_alignments_are_tables():
    counts = fv.cooccurrence(["a b a"], 1, context="left", min_count=1)
    assert counts.to_pandas().to_numpy().tolist() == [["a", "b", 1], ["b", "a", 1]]
    assert [cell.text for cell in parse(counts).iter("td")][:3] == ["a", "b", "1.0000"]
    table = fv.align(VECTORS, VECTORS.head(9)).to_pandas()
    assert (list(table), len(table)) == (["key", "distance"], 9)
