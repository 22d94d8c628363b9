"""Text that the user removed is in nothing that is saved, and yet every object behaves the same."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import fastvec as fv
from fastvec.vectors.exchange.files import FORMATS
from tests.helpers import lines_of, topic_lines

SECRET, CHINESE_SECRET = "xq7hunter2zk", "欧阳铁柱"
STORED = Path(__file__).parent / "stored"
COMMON = [" ".join(line) for line in topic_lines(200)] + ["new york of old"] * 30
LINES = [*COMMON, *[f"t0w0 {SECRET} t1w1 t2w2"] * 3]  # The secret is the rarest word.
N_COMMON = len(fv.Corpus(COMMON).keys)
QUICK = {"random_state": 0, "n_jobs": 1}


def phrased(**options):
    """A corpus with phrases that hold the secret."""
    phrases = fv.Phrases(min_count=2, scoring="npmi", threshold=0.4, passes=2, **options)
    corpus = phrases.fit_transform(LINES)
    assert any(SECRET in key for key in phrases.phrases_)
    return corpus


def trained(source=LINES, **options):
    return fv.Word2Vec(4, epochs=1, subsample=0, **QUICK, **options).fit(source)


def whole(source=LINES, **options):
    vectors = trained(source, min_count=1, **options).vectors_
    assert any(SECRET in key for key in vectors)
    return vectors


def without_secret(vectors):
    return vectors.subset([key for key in vectors if SECRET not in key])


def stopped(**options):
    return fv.Corpus(LINES, stop_words=[SECRET], **options)


def chinese(**options):
    lines = ["我们都喜欢北京的天气"] * 20 + [f"我们都喜欢{CHINESE_SECRET}"]
    return fv.Corpus(lines, tokenizer="chinese", user_dictionary=[CHINESE_SECRET], **options)


def limited(folder, format):
    whole(subwords=(3, 4), buckets=50).save(folder / "whole", format)
    return fv.load(folder / "whole", limit=N_COMMON)


def renamed_term():
    model = fv.TfidfVectorizer().fit(LINES)
    model.vocabulary_["hidden"] = model.vocabulary_.pop(SECRET)
    return model


def indexed(n_rows, storage="float32", is_late=False):
    """An index from which the secret key was removed: from a segment, or else from the tail."""
    keys = [SECRET, *map(str, range(1, n_rows))]
    index = fv.Index(8, recall=0.9, storage=storage)
    index.add(keys, np.random.default_rng(0).normal(size=(n_rows, 8)))
    if is_late:
        index.add([SECRET, "kept"], np.eye(2, 8))
    index.remove(SECRET)
    return index


TRAINERS = {
    "word2vec": trained,
    "subwords": lambda *source, **options: trained(*source, subwords=(3, 6), buckets=99, **options),
    "doc2vec": lambda source, **options: fv.Doc2Vec(
        4, epochs=1, **QUICK, **{"min_count": 5} | options
    ).fit(source),
    "glove": lambda source, **options: fv.GloVe(4, epochs=1, **QUICK, **options).fit(source),
    "ppmi": lambda source, **options: fv.PPMI(2, **QUICK, **options).fit(source),
    "eigenwords": lambda source, **options: fv.Eigenwords(2, **QUICK, **options).fit(source),
    "windowlm": lambda source, **options: fv.WindowLM(
        4, hidden=4, epochs=1, **QUICK, **options
    ).fit(source),
    "classifier": lambda source, min_count=5, **options: fv.TextClassifier(
        epochs=1, min_count=min_count, buckets=99, **QUICK, **options
    ).fit(source, np.arange(len(LINES)) % 2),
    "counts": fv.cooccurrence,
}
CUTS = {
    "min_count": lambda train: train(LINES),
    "max_vocab": lambda train: train(LINES, min_count=1, max_vocab=N_COMMON),
    "stop_words": lambda train: train(stopped(), min_count=1),
    "phrases": lambda train: train(phrased()),
}
OTHERS = {
    "corpus": stopped,
    "corpus with a lambda": lambda: stopped(tokenizer=lambda line: line.split()),
    "phrases": lambda: fv.Phrases(threshold=0.1).fit(LINES),
    "phrases after stop words": lambda: fv.Phrases(min_count=1).fit(stopped()),
    "phrases of another text": lambda: fv.Phrases(min_count=1).fit(LINES).transform(COMMON),
    "connector": lambda: trained(phrased(connector_words=[SECRET[:-1], "of"])),
    "update": lambda: trained(COMMON).partial_fit(LINES),
    "update without pairs": lambda: trained(COMMON).partial_fit([f"{SECRET} unseen"]),
    "update with the stop word": lambda: trained(stopped()).partial_fit(fv.Corpus(LINES * 2)),
    "retired": lambda: trained(min_count=1).partial_fit(LINES).retire(SECRET),
    "retired from a tree": lambda: trained(min_count=1, objective="hierarchical").retire(SECRET),
    "retired subwords": lambda: trained(min_count=1, subwords=(3, 6), buckets=99).retire(SECRET),
    "retired from options": lambda: trained(min_count=1, init=whole(), freeze=[SECRET]).retire(
        SECRET
    ),
    "retired from init alone": lambda: trained(init=whole()).retire(SECRET, skip_unknown=True),
    "refit": lambda: trained(min_count=1).set_params(min_count=5).fit(LINES),
    "head": lambda: whole().head(N_COMMON),
    "subset": lambda: without_secret(whole(subwords=(3, 6), buckets=99)),
    "subset of phrases": lambda: without_secret(whole(phrased())),
    "extended": lambda: whole().head(N_COMMON).extend("added", np.ones(4)),
    "embedder": lambda: fv.TextEmbedder(trained(stopped()).vectors_).fit(LINES),
    "user dictionary": lambda: trained(chinese()),
    "user dictionary and stop words": lambda: chinese(stop_words=[CHINESE_SECRET]),
    "min_df": lambda: fv.TfidfVectorizer(min_df=4, ngram_range=(1, 2)).fit(LINES),
    "max_df": lambda: fv.CountVectorizer(max_df=0.9).fit([f"{x} {SECRET}" for x in COMMON]),
    "max_features": lambda: fv.CountVectorizer(max_features=N_COMMON).fit(LINES),
    "renamed term": renamed_term,
    "recurrent": lambda: fv.RecurrentAutoencoder(2, hidden=4, epochs=1, min_count=4).fit(LINES),
    "small index": lambda: indexed(9),
    "large index": lambda: indexed(5000),
    "index with a replaced key": lambda: indexed(5000, is_late=True),
    "compressed index": lambda: indexed(5000, "int4"),
    "vectors of an index": lambda: indexed(9).to_vectors(),
    "page": lambda: fv.plot.words(whole(phrased()), 5),
}


def saved_forms(model, folder):
    """Return the bytes of a model's pickles and of all the files that it can write."""
    folder.mkdir()
    vectors = getattr(model, "vectors_", model)
    if isinstance(vectors, fv.Vectors):
        for format in FORMATS:
            vectors.save(folder / format, format)
    if isinstance(model, fv.Word2Vec):
        model.save(folder / "model.bin", "fasttext")
    if hasattr(model, "save"):
        model.save(folder / ("page.html" if hasattr(model, "figure") else "model.fv"))
    files = [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
    return [*files, pickle.dumps(model, 4), pickle.dumps(model, 5)]


def assert_clean(forms, secrets=(SECRET[:7], SECRET[-7:], CHINESE_SECRET[2:])):
    for secret in secrets:
        for spelled in {secret.encode(name) for name in ("utf-8", "utf-32-le", "unicode_escape")}:
            assert not any(spelled in data for data in forms)


@pytest.mark.parametrize("cut", CUTS)
@pytest.mark.parametrize("trainer", TRAINERS)
def test_no_trainer_holds_a_removed_word(trainer, cut, tmp_path):
    assert_clean(saved_forms(CUTS[cut](TRAINERS[trainer]), tmp_path / "saved"))


@pytest.mark.parametrize("case", OTHERS)
def test_nothing_else_holds_a_removed_word(case, tmp_path):
    assert_clean(saved_forms(OTHERS[case](), tmp_path / "saved"))


@pytest.mark.parametrize("format", ["fv", "text", "binary", "fasttext"])
def test_rows_past_a_limit_are_gone(format, tmp_path):
    assert_clean(saved_forms(limited(tmp_path, format), tmp_path / "saved"))


@pytest.mark.parametrize("n_rows", [9, 5000])
def test_an_index_holds_no_removed_or_replaced_vector(n_rows, tmp_path):
    matrix = np.random.default_rng(0).standard_normal((n_rows, 8), np.float32)
    index = fv.Vectors(range(n_rows), matrix).to_index()
    index.remove(0)
    index.add(1, np.ones(8))
    for data in saved_forms(index, tmp_path / "saved"):
        assert [row[:2].tobytes() in data for row in matrix[:3]] == [False, False, True]


@pytest.mark.parametrize("trainer", ["word2vec", "glove"])
def test_checkpoints(trainer, tmp_path):
    for name, source in ("rare", LINES), ("stopped", stopped()), ("phrased", phrased()):
        TRAINERS[trainer](source, checkpoint=tmp_path / name)
    assert_clean([path.read_bytes() for path in tmp_path.iterdir()])


def test_the_search_finds_a_word_that_was_kept(tmp_path):
    assert all(SECRET.encode() in data for data in saved_forms(fv.Corpus(LINES), tmp_path / "a"))


def test_a_file_of_format_1_comes_out_clean(tmp_path):
    old = STORED / "format-1-removed-text/word2vec.fv"
    secrets = "hunter2", "alice", "top_secret", CHINESE_SECRET
    for secret in secrets:
        assert (
            secret.encode() in old.read_bytes()
            or secret.encode("unicode_escape") in old.read_bytes()
        )
    assert_clean(saved_forms(fv.load(old), tmp_path / "saved"), secrets)
    again = fv.load(tmp_path / "saved/model.fv").partial_fit(["hunter2 alice cat"] * 5)
    assert again.vectors_.keys()[5:] == ["hunter2"]
    assert again.vectors_.counts[-1] == 6


def reloaded(model, folder):
    model.save(folder / "copy.fv")
    return [model, fv.load(folder / "copy.fv"), pickle.loads(pickle.dumps(model))]


def test_hashed_counts_add_up_over_updates(tmp_path):
    for model in reloaded(trained([*LINES, "rare t0w0"]), tmp_path):
        model.partial_fit([f"{SECRET} t0w0 rare"])
        assert SECRET not in model.vectors_
        model.partial_fit([f"{SECRET} t0w0 rare"])
        assert model.vectors_.keys()[N_COMMON:] == [SECRET]
        assert model.vectors_.counts[-1] == 5


@pytest.mark.parametrize("n_texts", [1, 100])
def test_hashed_stop_words_are_dropped_in_every_spelling(n_texts, tmp_path):
    corpus = fv.Corpus(COMMON, stop_words=["Don’t"])
    for vectors in reloaded(trained(corpus, subwords=(2, 3), buckets=99).vectors_, tmp_path):
        for word, options, is_dropped in [
            ("Don’t", {}, True),
            ("don’t", {}, False),
            ("Don't", {}, False),
            ("DON’T", {"lowercase": True}, True),
            ("Don't", {"tokenizer": "words"}, True),
        ]:
            rows = vectors.embed([f"{word} york"] * n_texts, **options)
            assert np.array_equal(rows[0], vectors["york"]) == is_dropped


def test_a_hashed_phrase_is_joined_or_counts_as_its_words(tmp_path):
    lines = ["bank of england"] * 20 + ["of bank of", "of england of"] * 2
    phrases = fv.Phrases(connector_words=["of"], threshold=0.01)
    vectors = trained(phrases.fit_transform(lines), min_count=1).vectors_
    for copy in reloaded(vectors, tmp_path):
        np.testing.assert_array_equal(copy.embed("bank of england"), vectors["bank_of_england"])
    for copy in reloaded(vectors.subset(["bank", "england"]), tmp_path):
        np.testing.assert_allclose(copy.embed("bank of england"), copy.matrix.mean(axis=0))


def test_a_hashed_user_dictionary_segments_as_the_plain_one(tmp_path):
    rng = np.random.default_rng(0)
    letters = list("北京天安门大学生活动中心欧阳铁柱Ａb1")
    words = ["".join(rng.choice(letters, rng.integers(2, 5))) for _ in range(60)]
    entries = [*words[:40], *(f"{word} 3000000 n" for word in words[35:]), "大学生 2", "北京"]
    lines = ["".join(rng.choice([*letters, *words, "大学生"], 20)) for _ in range(400)]
    corpus = fv.Corpus(lines, tokenizer="chinese", user_dictionary=entries)
    assert lines_of(corpus) != lines_of(fv.Corpus(lines, tokenizer="chinese"))
    for copy in reloaded(fv.Phrases(min_count=10**6).fit(corpus), tmp_path):
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(copy.__getitem__, lines)) == lines_of(corpus)


@pytest.mark.parametrize("entries", [["的 5", "中国 3"], ["的", "一个 200000", "中将 800"]])
def test_a_hashed_user_dictionary_breaks_ties_as_the_plain_one(entries, tmp_path):
    runs = [letter * n for letter in "哈呵好慢天看谢高" for n in (3, 5, 7, 9)]
    lines = [run + end for end in ("", "的一个中将", "中国", "北京") for run in runs]
    corpus = fv.Corpus(lines, tokenizer="chinese", user_dictionary=entries)
    fv.Phrases(min_count=10**6).fit(corpus).save(tmp_path / "phrases.fv")
    assert list(map(fv.load(tmp_path / "phrases.fv").__getitem__, lines)) == lines_of(corpus)


def test_unseen_words_named_to_bias_are_not_in_a_subset(tmp_path):
    vectors = trained(subwords=(2, 4), buckets=99).vectors_
    fair = fv.bias.debias(vectors, [("t0w0", "t1w1")], keep=[SECRET])
    for part in fair.head(5), fair.subset(["t0w0"]).center():
        part.save(tmp_path / "v.fv")
        assert SECRET.encode() not in (tmp_path / "v.fv").read_bytes() + pickle.dumps(part)
        np.testing.assert_array_equal(fv.load(tmp_path / "v.fv")[SECRET], part[SECRET])
    np.testing.assert_array_equal(fair.head(5)[SECRET], fair[SECRET])


def test_salts_differ_between_texts_and_repeat_for_the_same(tmp_path):
    files = []
    for lines in LINES, LINES, LINES[1:]:
        trained(fv.Corpus(lines, stop_words=["york"])).save(tmp_path / "model.fv")
        files.append((tmp_path / "model.fv").read_bytes())
    assert files[0] == files[1]
    first, other = map(safetensors.numpy.load, files[1:])
    for name in "waiting.hashes", "vectors.tokenizer.stop_words.hashes":
        assert len(first[name]) == len(other[name]) == 1
        assert first[name] != other[name]
