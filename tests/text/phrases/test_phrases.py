"""Phrases, against gensim's."""

import pickle
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from gensim.models import phrases as peer
from hypothesis import given
from hypothesis import strategies as st

import fastvec as fv
from fastvec.io.container import write_state
from fastvec.text.phrases import collocations, phrase_set
from fastvec.text.phrases import phrases as module
from tests.helpers import lines_of

STORED = Path(__file__).parents[2] / "stored/format-1"
LINES = [
    "I love New York Times articles",
    "the Bank of England is old",
    "New York is big and the New York Times says so",
    "ask the Bank of England",
    "of course I love articles",
] * 2 + ["big old so says is ask course"]
OPTIONS = {"min_count": 2, "threshold": 2.5, "connector_words": "english", "passes": 2}
token_lines = st.lists(
    st.lists(st.sampled_from(["a", "b", "c", "é", "ab", "a_b", "b_c", "of", "the"]), max_size=25),
    max_size=12,
)


@pytest.fixture
def corpus():
    return fv.Corpus(LINES, tokenizer="words", lowercase=True)


@pytest.fixture
def phrases(corpus):
    return fv.Phrases(**OPTIONS).fit(corpus)


def assert_agrees(lines, passes, scoring, n_jobs=1, max_memory="1GB", **options):
    ours = fv.Phrases(
        passes=passes, scoring=scoring, n_jobs=n_jobs, max_memory=max_memory, **options
    )
    joined, expected, scores = ours.fit_transform(lines), lines, {}
    for _ in range(passes):
        theirs = peer.Phrases(expected, scoring=scoring.replace("count", "default"), **options)
        scores = theirs.find_phrases(expected) | scores
        expected = [theirs[line] for line in expected]
    assert lines_of(joined) == [line for line in expected if line]
    assert ours.apply(iter(lines)) == [ours[line] for line in lines] == expected
    counts = Counter(token for line in expected for token in line)
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    assert list(zip(joined.keys, joined.counts, strict=True)) == ranked
    assert all(ours.phrases_[phrase] >= score - 1e-12 for phrase, score in scores.items())
    return ours, theirs


@given(
    token_lines,
    st.integers(1, 3),
    st.sampled_from([("count", 0.05), ("count", 0.6), ("npmi", 0.11), ("npmi", -0.9)]),
    st.sampled_from([[], ["of", "the"]]),
    st.sampled_from(["_", "", "—"]),
    st.integers(1, 3),
    st.sampled_from([3, 1000]),
)
def test_the_text_is_joined_as_by_gensim(
    monkeypatch, lines, passes, score, connectors, delimiter, min_count, chunk
):
    monkeypatch.setattr(phrase_set, "CHUNK_TOKENS", chunk)
    options = {"connector_words": connectors, "delimiter": delimiter, "min_count": min_count}
    assert_agrees([["x", "y", "z"], *lines], passes, score[0], 2, threshold=score[1], **options)


@pytest.mark.parametrize(("scoring", "threshold"), [("count", 0.7), ("npmi", 0.05)])
@pytest.mark.parametrize("max_memory", ["1GB", 50_000])
def test_scores_in_any_memory_and_on_one_long_line(
    scoring, threshold, max_memory, rng, monkeypatch
):
    monkeypatch.setattr(phrase_set, "CHUNK_TOKENS", 1000)
    monkeypatch.setattr(collocations, "SAMPLE_TOKENS", 5000)
    monkeypatch.setattr(module, "MIN_MEMORY", 1)
    lines = [[f"w{i}" for i in rng.zipf(1.1, 60_000) % 400]]
    options = {"threshold": threshold, "min_count": 2, "connector_words": ["w1", "w3"]}
    ours, theirs = assert_agrees(lines, 1, scoring, 3, max_memory, **options)
    assert len(ours.phrases_) > 500
    assert ours.phrases_ == pytest.approx(theirs.export_phrases(), rel=1e-12)
    assert list(ours.phrases_.values()) == sorted(ours.phrases_.values(), reverse=True)


def test_tables_grow_past_a_low_estimate(rng, monkeypatch):
    monkeypatch.setattr(collocations, "SLOTS_PER_KEY", 0.001)
    lines = [[f"w{i}" for i in rng.integers(0, 100, 20_000)]]
    ours, _ = assert_agrees(lines, 1, "npmi", threshold=-1, min_count=1)
    assert len(ours.phrases_) > 8000


def test_new_text_is_split_as_in_training(phrases, tmp_path):
    expected = ["the", "new_york_times", "on", "the", "bank_of_england"]
    text = "The New York Times, on the Bank of England."
    assert phrases[text] == expected
    assert phrases.apply([["New", "York"], "", ["new"], ["york"]]) == [
        ["new_york"],
        [],
        ["new"],
        ["york"],
    ]
    (tmp_path / "new.txt").write_text(text)
    assert lines_of(phrases.transform(tmp_path / "new.txt")) == [expected]
    assert phrases.apply([]) == []
    assert phrases[[1, 2]] == [1, 2]


def test_the_given_corpus_is_left_alone(corpus):
    before = lines_of(corpus)
    joined = fv.Phrases(**OPTIONS).fit_transform(corpus)
    assert lines_of(corpus) == before != lines_of(joined)
    assert not corpus._tokenizer.phrases


def test_a_fit_on_token_lists_asks_for_a_tokenizer():
    phrases = fv.Phrases(**OPTIONS).fit([line.split() for line in LINES])
    with pytest.raises(ValueError, match="tokenizer="):
        phrases["New York"]
    assert phrases.apply(["New York"], tokenizer="whitespace") == [["New_York"]]
    assert lines_of(phrases.transform(["New York!"], tokenizer="words")) == [["New_York"]]


def test_fits_stack_like_passes(corpus, phrases):
    options = OPTIONS | {"passes": 1}
    once = fv.Phrases(**options).fit_transform(corpus)
    second = fv.Phrases(**options).fit(once)
    expected = lines_of(phrases.transform(corpus))
    for source in (LINES, corpus, once, second.transform(corpus)):
        assert lines_of(second.transform(source)) == expected
    assert "new_york" not in second.phrases_
    with pytest.raises(ValueError, match="other phrases"):
        fv.Phrases().fit(corpus).transform(once)


@pytest.mark.parametrize("kind", ["Word2Vec", "GloVe", "Eigenwords"])
def test_trained_models_keep_their_phrases(kind, phrases, corpus, tmp_path):
    phrases.transform(corpus).save(tmp_path / "corpus.fv")
    model = getattr(fv, kind)(4, min_count=1).fit(fv.load(tmp_path / "corpus.fv"))
    model.save(tmp_path / "model.fv")
    model.vectors_.save(tmp_path / "vectors.fv")
    for vectors in (
        fv.load(tmp_path / "model.fv").vectors_,
        fv.load(tmp_path / "vectors.fv"),
        pickle.loads(pickle.dumps(model.vectors_)),
    ):
        assert vectors._tokenizer == model.vectors_._tokenizer
        rows = vectors.embed(["New York Times!", ["bank", "of", "england"]])
        np.testing.assert_array_equal(rows, model.vectors_[["new_york_times", "bank_of_england"]])


def test_further_training_joins_the_phrases(phrases, corpus):
    model = fv.Word2Vec(4, min_count=1).fit(phrases.transform(corpus))
    before = model.vectors_.keys()[:]
    assert "york" not in before
    assert set(model.partial_fit(["I love the Bank of England"] * 3).vectors_) == set(before)


def test_long_chinese_phrases_are_not_taken_for_unsegmented_text():
    lines = ["中国 人民 银行"] * 3
    phrases = fv.Phrases(min_count=1, threshold=0.1, passes=2).fit(lines)
    assert phrases.transform(lines).keys == ["中国_人民_银行"]


def test_a_phrase_without_a_vector_is_embedded_by_its_words(phrases, corpus):
    keys = ["new_york", "times", "bank", "of", "england"]
    vectors = fv.Vectors(keys, np.eye(5))
    vectors._tokenizer = phrases.transform(corpus)._tokenizer
    rows = vectors.embed(["New York Times", "", "unknown Bank of England", "new york"])
    expected = [[1 / 2, 1 / 2, 0, 0, 0], [0] * 5, [0, 0, 1 / 3, 1 / 3, 1 / 3], [1, 0, 0, 0, 0]]
    np.testing.assert_allclose(rows, expected)


def test_saving(corpus, tmp_path):
    (tmp_path / "connectors.txt").write_text("\ufeffOF\r\n\r\nthe\r\n")
    phrases = fv.Phrases(**OPTIONS | {"connector_words": tmp_path / "connectors.txt"}).fit(corpus)
    phrases.set_params(passes=5).save(tmp_path / "phrases.fv")
    loaded = fv.load(tmp_path / "phrases.fv")
    assert (loaded.passes, loaded.connector_words) == (2, ["OF", "the"])
    for copy in (loaded, pickle.loads(pickle.dumps(phrases))):
        assert copy.phrases_ == phrases.phrases_
        assert copy["Bank of England"] == ["bank_of_england"]


def test_stored_files():
    phrases, vectors = fv.load(STORED / "phrases.fv"), fv.load(STORED / "phrased.fv")
    assert phrases.phrases_ == {
        "café_de_paris": 5 / 4,
        "paris_bar": 5 / 4,
        "café_de_paris_bar": 3 / 4,
    }
    assert phrases["Café de Paris, bar!"] == ["café_de_paris_bar"]
    assert vectors.embed("Café de Paris, bar!").tolist() == [1, 2]


def test_a_text_without_phrases_stays_as_it_is(tmp_path):
    phrases = fv.Phrases(connector_words=["of"], passes=2).fit(["of of", "a"])
    phrases.save(tmp_path / "phrases.fv")
    assert fv.load(tmp_path / "phrases.fv")["a of a"] == ["a", "of", "a"]
    assert phrases.phrases_ == {}


@pytest.mark.parametrize(
    ("options", "source", "message"),
    [
        ({}, [], "empty"),
        ({}, [[1, 2]], "integers"),
        ({"min_count": 0}, LINES, "min_count"),
        ({"threshold": 0}, LINES, "threshold"),
        ({"scoring": "npmi"}, LINES, "threshold.*npmi"),
        ({"scoring": "default"}, LINES, "'count', 'npmi'"),
        ({"passes": 0}, LINES, "passes"),
        ({"delimiter": b"_"}, LINES, "delimiter"),
        ({"connector_words": "german"}, LINES, "connector_words"),
        ({"connector_words": [1]}, LINES, "connector_words"),
        ({"max_memory": "1kB"}, LINES, "max_memory"),
    ],
)
def test_a_failed_fit_names_its_cause_and_keeps_the_earlier_one(phrases, options, source, message):
    with pytest.raises((TypeError, ValueError), match=message):
        phrases.set_params(**options).fit(source)
    assert phrases["new york"] == ["new_york"]


def test_misuse_is_named(phrases, corpus):
    assert not hasattr(fv.Phrases(), "phrases_")
    with pytest.raises(ValueError, match="call fit"):
        fv.Phrases().transform(corpus)
    with pytest.raises(TypeError, match=r"phrases\[text\]"):
        phrases.apply("new york")
    for many in [["new", "york"]], corpus:
        with pytest.raises(TypeError, match="use apply"):
            phrases[many]
    with pytest.raises(ValueError, match="split already"):
        phrases.transform(corpus, tokenizer="words")


@pytest.mark.parametrize("name", ["hashes", "end_lengths", "offsets", "text"])
@pytest.mark.parametrize("damage", [lambda array: array[1:], lambda array: array.astype(float)])
def test_a_damaged_file_is_refused(phrases, name, damage, tmp_path):
    state = phrases._state()
    first = state["tokenizer"]["phrases"]["0"]
    (holder,) = (part for part in (first, first["phrases"], state["keys"]["0"]) if name in part)
    holder[name] = damage(holder[name])
    write_state(tmp_path / "phrases.fv", "Phrases", state)
    with pytest.raises(ValueError, match=r"is damaged|an array has"):
        list(fv.load(tmp_path / "phrases.fv").phrases_)


def test_very_long_words_that_spell_one_key_in_two_ways():
    a, b, c = "a" * 3000, "b" * 2047, "c" * 3000
    lines = [[f"{a}_{b}", c]] * 5 + [[a, f"{b}_{c}"]]
    ours, _ = assert_agrees(lines, 1, "count", min_count=2, threshold=0.1)
    assert ours[lines[0]] == ours[lines[-1]] == [f"{a}_{b}_{c}"]
