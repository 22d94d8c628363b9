"""gensim's saved Doc2Vec models, against gensim itself and in the layouts of older versions."""

import numpy as np
import pytest
from gensim.models import Word2Vec
from gensim.models.doc2vec import Doc2Vec, TaggedDocument
from numpy.testing import assert_array_equal

import fastvec as fv
from tests import gensim_layouts as old
from tests.helpers import topic_lines, topic_purity

LINES = topic_lines(300, 30)
# Topics alternate in these, so that even in DM the windows leave the document something to explain.
NEW_LINES = (
    np.reshape(topic_lines(24, 30, seed=1), (8, 3, 30)).swapaxes(1, 2).reshape(8, -1).tolist()
)
SMALL = {"vector_size": 10, "epochs": 10, "workers": 1, "sample": 0.005, "window": 4}
N_SEEDS = 12
MODES = {
    "dbow": {"dm": 0},
    "dbow with words": {"dm": 0, "dbow_words": 1},
    "dbow with a tree": {"dm": 0, "hs": 1, "negative": 0},
    "dm": {},
    "dm with both losses": {"hs": 1, "negative": 8, "ns_exponent": 0.2},
    "dm with full windows": {"shrink_windows": False},
    "dm with sums": {"cbow_mean": 0},
}


def trained(tags=None, **options):
    tags = tags or [[number] for number in range(len(LINES))]
    documents = list(map(TaggedDocument, LINES, tags))
    model = Doc2Vec(**SMALL | options)
    model.build_vocab(documents)
    model.train(documents, total_examples=len(documents), epochs=model.epochs)
    return model


def converted(theirs, folder, **options):
    theirs.save(str(folder / "model"), **options)
    return fv.Doc2Vec.load(folder / "model")


@pytest.mark.parametrize("mode", MODES)
def test_a_model_keeps_its_documents_and_infers_as_gensim_does(mode, tmp_path, monkeypatch):
    theirs = trained(**MODES[mode])
    ours = converted(theirs, tmp_path, sep_limit=1)
    assert ours.documents_ == fv.Vectors(range(len(LINES)), theirs.dv.vectors)
    assert topic_purity(ours.vectors_) > 0.8
    if theirs.dm or theirs.dbow_words:
        assert_array_equal(ours.vectors_[theirs.wv.index_to_key], theirs.wv.vectors)
    assert ours.architecture == ("dm" if theirs.dm else "dbow")
    assert (ours.epochs, ours.learning_rate, ours.subsample, ours.window) == (10, 0.025, 0.005, 4)

    # Both are random, so the means over several seeds are compared, from the same start.
    monkeypatch.setattr(
        "gensim.models.doc2vec.pseudorandom_weak_vector", lambda size, **_: np.zeros(size, "f4")
    )
    their_runs = [[theirs.infer_vector(line) for line in NEW_LINES] for _ in range(N_SEEDS)]
    our_runs = []
    for theirs.seed in range(N_SEEDS):
        ours = converted(theirs, tmp_path)
        our_runs.append(found := ours.transform(NEW_LINES))
    expected = np.mean(their_runs, axis=0)
    chance = np.sqrt(2 * np.var(their_runs, axis=0, ddof=1).sum() / N_SEEDS)
    tolerance = 1.5 * chance + 0.03 * np.linalg.norm(expected)
    assert np.linalg.norm(np.mean(our_runs, axis=0) - expected) < tolerance
    assert tolerance < 0.3 * np.linalg.norm(expected)
    ours.save(tmp_path / "model.fv")
    assert_array_equal(fv.load(tmp_path / "model.fv").transform(NEW_LINES), found)


def test_fv_load_gives_the_model_and_a_tokenizer_can_be_set(tmp_path):
    expected = converted(trained(epochs=1), tmp_path).transform(NEW_LINES)
    model, texts = fv.load(tmp_path / "model"), [" ".join(line).upper() for line in NEW_LINES]
    with pytest.raises(ValueError, match="the tokenizer is unknown"):
        model.transform(texts)
    model.set_params(tokenizer="words", lowercase=True).save(tmp_path / "model.fv")
    assert_array_equal(fv.load(tmp_path / "model.fv").transform(texts), expected)
    assert len(model.fit(texts).documents_) == len(texts)


def test_shared_and_several_tags(tmp_path):
    theirs = trained([[line[0][:2], f"line{i}"] for i, line in enumerate(LINES)], epochs=1)
    assert converted(theirs, tmp_path).documents_ == fv.Vectors(
        theirs.dv.index_to_key, theirs.dv.vectors
    )


def test_what_cannot_be_inferred_is_named_and_the_documents_still_load(tmp_path):
    concatenating, trimmed = trained(dm_concat=1, epochs=1), trained(dm=0, epochs=1)
    del trimmed.syn1neg
    for theirs, message in (concatenating, "dm_concat=1"), (trimmed, "without its output rows"):
        converted(theirs, tmp_path).save(tmp_path / "model.fv")
        ours = fv.Doc2Vec.load(tmp_path / "model.fv")
        assert_array_equal(ours.documents_.matrix, theirs.dv.vectors)
        with pytest.raises(ValueError, match=message):
            ours.transform(NEW_LINES)
    assert not ours.vectors_.matrix.any()


def test_another_file_is_refused(tmp_path):
    with pytest.raises(ValueError, match="holds gensim's Word2Vec, and no Doc2Vec"):
        converted(Word2Vec(LINES, **SMALL), tmp_path)
    (tmp_path / "vectors.txt").write_text("a 1 2\n")
    with pytest.raises(ValueError, match="holds no Doc2Vec"):
        fv.Doc2Vec.load(tmp_path / "vectors.txt")


@pytest.mark.filterwarnings("ignore:gensim's keys are not all strings")
@pytest.mark.parametrize("python2", [False, True])
@pytest.mark.parametrize("version", ["0.12", "1.0", "3.3"])
@pytest.mark.parametrize(
    ("tags", "keys"),
    [([], [0, 1, 2, 3]), ([*"abcé"], [*"abcé"]), (["a", "b"], ["0", "1", "a", "b"])],
)
def test_older_layouts(version, python2, tags, keys, tmp_path):
    (tmp_path / "model").write_bytes(old.dumps(old.doc2vec(version, tags, sg=0), python2))
    model = fv.Doc2Vec.load(tmp_path / "model")
    assert model.documents_ == fv.Vectors(keys, old.NGRAMS)
    assert model.vectors_ == fv.Vectors(old.WORDS, old.VECTORS)
    assert model.transform([old.WORDS * 9]).all()


def test_more_tags_than_rows_are_refused(tmp_path):
    (tmp_path / "model").write_bytes(old.dumps(old.doc2vec("1.0", [*"abcde"])))
    with pytest.raises(ValueError, match="5 tags do not fit its 4 document vectors"):
        fv.load(tmp_path / "model")
