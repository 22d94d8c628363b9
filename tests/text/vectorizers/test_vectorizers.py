"""The vectorizers, against scikit-learn's."""

import io
import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction import text as peer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import fastvec as fv
from fastvec.io.container import write_state
from fastvec.text import word_counts
from fastvec.text.vectorizers import analyzer

STORED = Path(__file__).parents[2] / "stored/format-1"
KINDS = ["CountVectorizer", "TfidfVectorizer"]
DOCUMENTS = [
    "The cat sat on the mat; the CAT's mat!",
    "",
    "A naïve café in İstanbul,\tor\n\nΟΔΥΣΣΕΥΣ and Σ 42 x_y",
    "the dog sat  on the log ",
    "a",
    "the dog and the cat 😀 𝒜𝒷",
]
TRICKY = "aAbB  _-'1\n\t\0éÉ\u0301İıΣσςßẞǅK\u00a0\u2028中𐐀😀\ufeff\x1c"
texts = st.lists(st.text(TRICKY, max_size=30) | st.text(max_size=12), min_size=1, max_size=6)


def assert_close(ours, theirs):
    assert (type(ours), ours.shape, ours.dtype) == (type(theirs), theirs.shape, theirs.dtype)
    ours.check_format()
    theirs.sort_indices()
    np.testing.assert_array_equal(ours.indptr, theirs.indptr)
    np.testing.assert_array_equal(ours.indices, theirs.indices)
    rtol = 1e-5 if ours.dtype == np.float32 else 1e-12
    np.testing.assert_allclose(ours.data.astype(float), theirs.data.astype(float), rtol)


def assert_agrees(kind, documents, new, n_jobs=1, **options):
    ours, theirs = getattr(fv, kind)(n_jobs=n_jobs, **options), getattr(peer, kind)(**options)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The parameter 'token_pattern'")
        assert_close(ours.fit_transform(iter(documents)), theirs.fit_transform(documents))
    assert ours.vocabulary_ == theirs.vocabulary_
    assert ours.get_feature_names_out().tolist() == theirs.get_feature_names_out().tolist()
    assert_close(ours.transform(new), theirs.transform(new))
    return ours, theirs


def zipf_documents(rng, n_documents, longest):
    words = np.array([f"{'longprefix' * (i % 3)}w{i}" for i in range(3000)])
    sizes = rng.integers(0, longest, n_documents)
    return [" ".join(words[rng.zipf(1.2, size) % len(words)]) for size in sizes]


@given(texts, texts, st.sampled_from(KINDS))
def test_defaults_agree_on_any_text(documents, new, kind):
    assert_agrees(kind, ["some plain words " * 20, *documents], new)


@given(
    texts,
    st.sampled_from(["word", "char", "char_wb"]),
    st.integers(1, 4),
    st.integers(0, 3),
    st.booleans(),
)
def test_ngrams_agree_on_any_text(documents, unit, low, more, lowercase):
    options = {"analyzer": unit, "ngram_range": (low, low + more), "lowercase": lowercase}
    documents = ["some plain words " * 20, *documents]
    ours, theirs = assert_agrees("CountVectorizer", documents, DOCUMENTS, **options)
    assert ours.build_analyzer()(documents[-1]) == theirs.build_analyzer()(documents[-1])


def test_every_character_is_lowered_and_classified_alike():
    assigned = [c for c in map(chr, range(sys.maxunicode + 1)) if c.isprintable() or c < "\ue000"]
    documents = [
        " ".join(f"a{c}" for c in assigned[i : i + 50]) for i in range(0, len(assigned), 50)
    ]
    assert_agrees("CountVectorizer", documents, documents[:30], n_jobs=2)


@given(texts, st.data())
def test_patterns_agree_on_any_text(documents, data):
    native = [r"\b\w+\b", r"\w{3,}", r"\S+", r"[a-z'][a-z']+", r"[^\s,]+", r"\d\d{2,}", r"[\w\]]+"]
    others = [r"\b[a-z]+\b", r"\w+\b", r"(\w)\w+", r"\w*", r"[a-z]\w+", r"\w+|\S"]
    pattern = data.draw(st.sampled_from(native + others))
    assert (analyzer.native_split_of(pattern) is not None) == (pattern in native)
    documents = ["some plain 1234 words " * 20, *documents]
    assert_agrees(
        "CountVectorizer", documents, DOCUMENTS, token_pattern=pattern, ngram_range=(1, 2)
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "options",
    [
        {"stop_words": "english", "ngram_range": (1, 3)},
        {"stop_words": ["the", "café"], "binary": True},
        {"strip_accents": "unicode"},
        {"strip_accents": "ascii", "analyzer": "char_wb", "ngram_range": (2, 3)},
        {"strip_accents": str.title},
        {"preprocessor": str.upper},
        {"tokenizer": lambda text: text.split(" "), "ngram_range": (1, 2), "stop_words": ["the"]},
        {"analyzer": str.split},
        {"min_df": 2, "max_df": 0.4},
        {"min_df": 0.3, "max_features": 3, "dtype": np.float32},
        {"vocabulary": ["the cat", "dog", "absent"], "ngram_range": (1, 2)},
        {"vocabulary": {"dog": 1, "cat": 0}},
        {"vocabulary": {"dog", "cat"}},
        {"ngram_range": (2, 1000)},
    ],
)
def test_options_agree(kind, options):
    assert_agrees(kind, DOCUMENTS, ["The new cat and the Café", ""], **options)


@pytest.mark.parametrize("norm", ["l1", "l2", None])
@pytest.mark.parametrize("flipped", ["use_idf", "smooth_idf", "sublinear_tf"])
def test_weights_agree(norm, flipped):
    options = {"norm": norm, flipped: flipped == "sublinear_tf"}
    ours, theirs = assert_agrees("TfidfVectorizer", DOCUMENTS, ["cat " * 99 + "dog"], **options)
    if ours.use_idf:
        np.testing.assert_allclose(ours.idf_, theirs.idf_)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "options", [{}, {"min_df": 3, "max_df": 0.5}, {"max_features": 777}, {"binary": True}]
)
def test_many_batches_on_threads(kind, options, rng, monkeypatch):
    monkeypatch.setattr(analyzer, "BATCH_CHARACTERS", 5000)
    monkeypatch.setattr(word_counts, "MIN_PARALLEL_KEYS", 50)
    documents = zipf_documents(rng, 150, 60) + zipf_documents(rng, 5, 3000)
    assert_agrees(kind, documents, documents[::-3], n_jobs=3, ngram_range=(1, 2), **options)


def test_a_vocabulary_beyond_the_cache():
    documents = [" ".join(f"long_word_{i}" for i in range(300_000))] * 2
    assert_agrees("CountVectorizer", documents, documents[:1], n_jobs=2)


def test_files_and_bytes(tmp_path):
    (tmp_path / "a.txt").write_bytes("Café noir".encode("latin-1"))
    assert_agrees(
        "CountVectorizer", [tmp_path / "a.txt"], [tmp_path / "a.txt"], input="filename",
        encoding="latin-1",
    )  # fmt: skip
    assert_agrees("CountVectorizer", [b"caf\xe9 noir"], [b"noir"], decode_error="ignore")
    assert fv.CountVectorizer(input="file").fit([io.StringIO("ab")]).vocabulary_ == {"ab": 0}
    with pytest.raises(ValueError, match=r"cannot decode .*a\.txt"):
        fv.CountVectorizer(input="filename").fit([tmp_path / "a.txt"])


def test_lists_of_tokens():
    model = fv.CountVectorizer(tokenizer=list, lowercase=False, ngram_range=(2, 2))
    assert model.fit([["A", "b", "c"]]).vocabulary_ == {"A b": 0, "b c": 1}


@pytest.mark.parametrize("name", ["whitespace", "words", "chinese"])
def test_named_tokenizers_split_as_a_corpus_does(name):
    documents = ["Don’t stop, cafe\u0301 I", "我 喜欢 ＡＢ。"]
    corpus = fv.Corpus(documents, tokenizer=name, lowercase=True)
    model = fv.CountVectorizer(tokenizer=name).fit(documents)
    assert list(model.vocabulary_) == sorted(corpus.keys)
    assert model.build_tokenizer()("a b") == ["a", "b"]


def test_unsegmented_chinese_is_refused():
    raw, segmented = (
        ["这家酒店的服务非常好，房间也很干净"],
        ["这家 酒店 服务 非常 好 中华人民共和国 房间"],
    )
    with pytest.raises(ValueError, match=r'这家酒店.*tokenizer="chinese"'):
        fv.TfidfVectorizer().fit(raw)
    model = fv.TfidfVectorizer(ngram_range=(1, 3)).fit(segmented)
    with pytest.raises(ValueError, match="chinese"):
        model.transform(raw)
    assert model.transform(["中华人民共和国"]).nnz == 1
    assert fv.TfidfVectorizer().fit(DOCUMENTS).transform(raw).nnz == 0
    assert "酒店" in fv.TfidfVectorizer(tokenizer="chinese").fit(raw).vocabulary_
    assert "酒店" in fv.TfidfVectorizer(analyzer="char", ngram_range=(2, 2)).fit(raw).vocabulary_


@pytest.mark.parametrize(
    ("options", "documents", "message"),
    [
        ({}, "one text", "one string"),
        ({}, [], "empty vocabulary"),
        ({"stop_words": "english"}, ["the of"], "empty vocabulary"),
        ({}, ["ab", float("nan")], "fillna"),
        ({}, ["ab", None], "fillna"),
        ({}, [3], "must be a string; got 3"),
        ({}, [["ab"]], "tokenizer=list"),
        ({}, pd.DataFrame({"text": ["ab"]}), "column"),
        ({}, {"name": "text"}, "values"),
        ({}, Path("corpus.txt"), r"open\(path\)"),
        ({"analyzer": list}, [[1]], "must be a string; got 1"),
        ({"tokenizer": str.lower}, ["ab"], "list of strings"),
        ({"min_df": 5}, ["ab"], "min_df=5"),
        ({"max_df": 1.5}, ["ab"], "max_df"),
        ({"max_features": 0}, ["ab"], "max_features"),
        ({"ngram_range": (2, 1)}, ["ab"], "ngram_range"),
        ({"ngram_range": 2}, ["ab"], "ngram_range"),
        ({"stop_words": "german"}, ["ab"], "stop_words"),
        ({"token_pattern": "("}, ["ab"], "token_pattern"),
        ({"token_pattern": None}, ["ab"], "token_pattern"),
        ({"token_pattern": "(a)(b)"}, ["ab"], "group"),
        ({"analyzer": "chars"}, ["ab"], "analyzer"),
        ({"vocabulary": ["a", "b", "b"]}, ["ab"], "repeats 'b'"),
        ({"vocabulary": {"a": 1}}, ["ab"], "each column"),
        ({"vocabulary": []}, ["ab"], "empty"),
        ({"dtype": str}, ["ab"], "dtype"),
    ],
)
def test_a_failed_fit_names_its_cause_and_keeps_the_earlier_one(options, documents, message):
    model = fv.TfidfVectorizer().fit(DOCUMENTS)
    defaults, before = model.get_params(), model.transform(DOCUMENTS)
    with pytest.raises((TypeError, ValueError), match=message):
        model.set_params(**options).fit(documents)
    assert_close(model.set_params(**defaults).transform(DOCUMENTS), before)


def test_counts_never_wrap_and_weights_are_never_nan():
    with pytest.raises(ValueError, match="300 does not fit"):
        fv.CountVectorizer(dtype=np.uint8).fit_transform(["ab " * 300])
    model = fv.TfidfVectorizer(vocabulary=["ab", "cd"], smooth_idf=False).fit(["ab"])
    assert model.transform(["cd"]).toarray().tolist() == [[0, 1]]


def test_options_without_effect_are_reported():
    with pytest.warns(UserWarning, match="stop_words is not used"):
        fv.CountVectorizer(analyzer="char", stop_words="english").fit(DOCUMENTS)
    with pytest.warns(UserWarning, match=r"\['don', 'the'\]"):
        fv.CountVectorizer(stop_words=["The", "don't"]).fit(DOCUMENTS)


@pytest.mark.parametrize("kind", KINDS)
def test_the_interface_is_scikit_learns(kind):
    model, theirs = getattr(fv, kind)(), getattr(peer, kind)()
    assert model.get_params() == theirs.get_params() | {"n_jobs": -1}
    assert not hasattr(model, "vocabulary_")
    with pytest.raises(NotFittedError):
        model.transform(DOCUMENTS)
    matrix = model.fit_transform(pd.Series(DOCUMENTS))
    expected = theirs.fit(DOCUMENTS).inverse_transform(matrix)
    for rows in (matrix, matrix.toarray()):
        assert list(map(list, model.inverse_transform(rows))) == list(map(list, expected))
    assert model.transform([]).shape == (0, matrix.shape[1])
    assert_close(model.transform(np.array(DOCUMENTS)), matrix)
    assert_close(pickle.loads(pickle.dumps(model)).transform(DOCUMENTS), matrix)
    assert not hasattr(clone(model), "vocabulary_")
    assert model.decode(b"caf\xc3\xa9") == "café"
    with sklearn.config_context(transform_output="pandas"):
        assert_close(model.transform(DOCUMENTS), matrix)


def test_single_rows_share_nothing():
    model = fv.CountVectorizer().fit(["ab cd"])
    first, second = model.transform(["ab"]), model.transform(["cd cd"])
    first.resize(2, 3)
    assert second.toarray().tolist() == [[0, 2]]
    assert model.transform([""]).toarray().tolist() == [[0, 0]]


def test_a_fitted_scikit_learn_vectorizer_carries_over():
    theirs = peer.TfidfVectorizer().fit(DOCUMENTS)
    ours = fv.TfidfVectorizer(vocabulary=theirs.vocabulary_)
    with pytest.raises(NotFittedError):
        ours.transform(DOCUMENTS)
    ours.idf_ = theirs.idf_
    assert_close(ours.transform(DOCUMENTS), theirs.transform(DOCUMENTS))


def test_pipelines_and_searches():
    table = pd.DataFrame({"text": ["good not bad", "bad not good"] * 6})
    columns = make_column_transformer((fv.TfidfVectorizer(), "text"))
    grid = {"columntransformer__tfidfvectorizer__ngram_range": [(1, 1), (1, 2)]}
    search = GridSearchCV(make_pipeline(columns, LogisticRegression()), grid, cv=2)
    search.fit(table, [1, 0] * 6)
    assert search.cv_results_["mean_test_score"].tolist() == [0.5, 1]
    assert "tfidfvectorizer__not bad" in search.best_estimator_[0].get_feature_names_out()
    steps = make_pipeline(fv.TfidfVectorizer(), TruncatedSVD(1)).set_output(transform="pandas")
    assert list(steps.fit_transform(DOCUMENTS).columns) == ["truncatedsvd0"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "options",
    [{"stop_words": ["the"], "ngram_range": (1, 2)}, {"vocabulary": {"cat": 1, "café": 0}}],
)
def test_saving(kind, options, tmp_path):
    model = getattr(fv, kind)(dtype=np.float32, **options).fit(DOCUMENTS)
    model.save(tmp_path / "model.fv")
    loaded = fv.load(tmp_path / "model.fv")
    assert (type(loaded), loaded.get_params()) == (type(model), model.get_params())
    assert_close(loaded.transform(DOCUMENTS), model.transform(DOCUMENTS))


def test_stored_files():
    counts, weights = (fv.load(STORED / f"{kind.lower()}.fv") for kind in KINDS)
    assert counts.vocabulary_ == {"café": 0, "cat": 1, "cat café": 2}
    assert counts.transform(["Cat, the café; cat"]).toarray().tolist() == [[1, 2, 1]]
    np.testing.assert_allclose(weights.transform(["cat café"]).toarray(), [[1 + np.log(1.5), 1]])


def test_a_function_is_not_saved(tmp_path):
    with pytest.raises(ValueError, match=r"tokenizer.*pickle"):
        fv.CountVectorizer(tokenizer=str.split).fit(DOCUMENTS).save(tmp_path / "model.fv")


@pytest.mark.parametrize("offsets", [[], [0, 9, 4], [0, 2, 99], [-1, 2, 4], [0, 2], [0, 0, 0]])
def test_a_damaged_file_is_refused(offsets, tmp_path):
    state = fv.TfidfVectorizer().fit(["ab cd"])._state()
    state["terms"]["offsets"] = np.array(offsets, np.int64)
    write_state(tmp_path / "model.fv", "TfidfVectorizer", state)
    with pytest.raises(ValueError, match="cannot load"):
        fv.load(tmp_path / "model.fv")


def test_a_change_to_the_vocabulary_in_place_takes_effect():
    model = fv.CountVectorizer().fit(["aa bb"])
    columns = model.vocabulary_
    columns["cc"] = columns.pop("aa")
    assert model.transform(["aa cc cc bb"]).toarray().tolist() == [[2, 1]]
    columns.update(dd=2)
    assert model.get_feature_names_out().tolist() == ["cc", "bb", "dd"]
    del columns["cc"]
    with pytest.raises(ValueError, match="each column from 0 to 1"):
        model.transform(["bb"])


@pytest.mark.parametrize("kind", [fv.CountVectorizer, fv.TfidfVectorizer])
@pytest.mark.parametrize("spell", [str, Path])
def test_a_file_of_stop_words_is_read_at_each_fit_and_is_not_needed_later(tmp_path, kind, spell):
    texts = ["the cat sat", "the dog sat down"]
    (path := tmp_path / "stop.txt").write_text("cat\n")
    model = kind(stop_words=spell(path), ngram_range=(1, 2)).fit(texts)
    path.write_bytes(b"\xef\xbb\xbfthe\r\n\r\nsat \r\n")
    model.fit(texts)
    path.unlink()
    expected = kind(stop_words=["the", "sat"], ngram_range=(1, 2)).fit_transform(texts).toarray()
    model.save(tmp_path / "model.fv")
    for same in model, fv.load(tmp_path / "model.fv"), pickle.loads(pickle.dumps(model)):
        assert same.get_stop_words() == {"the", "sat"}
        np.testing.assert_array_equal(same.transform(texts).toarray(), expected)


def test_a_saved_vectorizer_cannot_name_a_file_of_stop_words(tmp_path):
    (tmp_path / "stop.txt").write_text("cat\n")
    state = fv.CountVectorizer().fit(["the cat"])._state()
    state["options"]["stop_words"] = str(tmp_path / "stop.txt")
    write_state(tmp_path / "model.fv", "CountVectorizer", state)
    with pytest.raises(ValueError, match="stop_words are damaged"):
        fv.load(tmp_path / "model.fv")
