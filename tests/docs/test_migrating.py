"""Runs the code on both sides of each row in the guides for gensim and fastText, and compares.

A row is known by the first piece of code in its first cell. `rows` gives a test the rows that it
covers, and a row that no test covers fails `test_every_row_has_a_test`.
"""

import re
import shlex
from collections import Counter
from functools import partial
from pathlib import Path
from typing import NamedTuple

import fasttext
import fasttext.util
import numpy as np
import pytest
from gensim.models import Doc2Vec, FastText, KeyedVectors, Word2Vec
from gensim.models.callbacks import CallbackAny2Vec
from gensim.models.doc2vec import TaggedDocument
from gensim.models.fasttext import load_facebook_vectors, save_facebook_model
from gensim.models.word2vec import LineSentence, PathLineSentences
from gensim.utils import simple_preprocess
from numpy.testing import assert_allclose

import fastvec as fv
from fastvec.cli import main
from tests.docs.pages import ROOT
from tests.helpers import topic_lines, topic_purity
from tests.labelled import LABELS, NEW_LABELS, NEW_TEXTS, TEXTS, label_lines

PAGES = [ROOT / "docs/guides/from-gensim.md", ROOT / "docs/guides/from-fasttext.md"]
NAMES = {
    "fv": fv,
    "np": np,
    "util": fasttext.util,
    "load_model": fasttext.load_model,
    "train_supervised": partial(fasttext.train_supervised, epoch=50, thread=12, verbose=0),
    **{
        peer.__name__: peer
        for peer in [
            *[Doc2Vec, FastText, KeyedVectors, Word2Vec, LineSentence, PathLineSentences],
            *[load_facebook_vectors, save_facebook_model, simple_preprocess],
        ]
    },
}
# With fewer than 11 threads, fastText 0.9.3 leaves a part of its input rows uninitialised.
SMALL_FASTTEXT = {"dim": 16, "bucket": 2000, "thread": 12, "verbose": 0}


class Row(NamedTuple):
    theirs: str
    ours: str
    section: str


def read_rows():
    section = ""
    for line in "".join(page.read_text("utf-8") for page in PAGES).splitlines():
        if line.startswith("#"):
            section = line.strip("# ")
        elif line.startswith("|") and not re.fullmatch(r"\| \w+ \| fastvec \||[-|]+", line):
            yield Row(*(cell.split("`")[1] for cell in line[1:-1].split("|")), section)


ROWS = list(read_rows())
SUPERVISED = "Supervised models"  # a section whose rows begin as some of the others do
covered = set()


def rows(*starts, section=None, is_supervised=False):
    """Parametrise a test by the rows of a section, or by those whose code starts as given."""
    among = [row for row in ROWS if (row.section == SUPERVISED) == is_supervised]
    chosen = [row for row in among if row.theirs.startswith(starts) or row.section == section]
    assert all(any(row.theirs.startswith(start) for row in chosen) for start in starts)
    covered.update(chosen)
    return pytest.mark.parametrize("row", chosen, ids=lambda row: row.theirs)


def run(code, **names):
    """Run statements that are separated by semicolons, and return the value of the last."""
    names = NAMES | names
    *statements, last = code.split("; ")
    exec("\n".join(statements), names)
    return eval(last, names)


def assert_same(ours, theirs):
    """Compare keys exactly and numbers nearly, through any nesting."""
    if isinstance(theirs, KeyedVectors):
        assert_same((ours.keys(), ours.matrix), (theirs.index_to_key, theirs.vectors))
    elif isinstance(theirs, str | set):
        assert ours == theirs
    elif isinstance(theirs, list | tuple):
        assert len(theirs)
        for our_item, their_item in zip(ours, theirs, strict=True):
            assert_same(our_item, their_item)
    else:
        assert np.shape(ours) == np.shape(theirs)
        assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5, equal_nan=False)


@pytest.fixture(scope="module")
def sentences():
    """Lines on 8 topics, with one word that occurs three times and one that occurs once."""
    return [*topic_lines(3000), ["t0w0", "t0wrare"] * 3, ["t0w0", "t0wonce"]]


@pytest.fixture(scope="module")
def text_file(sentences, tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "a.txt"
    path.write_text("".join(" ".join(line) + "\n" for line in sentences))
    return str(path)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def small_models(sentences):
    """Return a skip-gram model of gensim's and one of ours."""
    theirs = Word2Vec(sentences, vector_size=16, sg=1, sample=0, compute_loss=True, workers=1)
    return theirs, fv.Word2Vec(16, subsample=0, random_state=0).fit(sentences)


@pytest.fixture(scope="module")
def models(sentences):
    return small_models(sentences)


@pytest.fixture(scope="module")
def subword_model(sentences):
    return FastText(sentences, vector_size=16, bucket=2000, sample=0, epochs=2, workers=1)


def settings_of(model):
    """Return what one of our models was trained with, with every default filled in."""
    options = model.options_
    names = ["architecture", "objective", "noise_exponent", "learning_rate", "window", "epochs"]
    return {name: options[name] for name in names} | {
        "negatives": options["negatives"] if model.objective == "negative" else 0,
        "subwords": model.subwords and (*model.subwords, model.buckets),
        "dim": model.vectors_.dim,
    }


def assert_trained_as_gensim(ours, theirs):
    wv = theirs.wv
    assert settings_of(ours) == {
        "architecture": "skipgram" if theirs.sg else "cbow",
        "objective": "hierarchical" if theirs.hs else "negative",
        "negatives": theirs.negative,
        "noise_exponent": theirs.ns_exponent,
        "subwords": (wv.min_n, wv.max_n, wv.bucket) if isinstance(theirs, FastText) else None,
        "learning_rate": theirs.alpha,
        "window": theirs.window,
        "epochs": theirs.epochs,
        "dim": wv.vector_size,
    }
    vectors = ours.vectors_
    counts = dict(zip(vectors, vectors.counts, strict=True))
    assert counts == {key: wv.get_vecattr(key, "count") for key in wv.index_to_key}
    # Both keep a word with word2vec's probability, which gensim holds as a 32-bit integer.
    ratios = ours.options_["subsample"] * vectors.counts.sum() / vectors.counts
    kept = [wv.get_vecattr(key, "sample_int") / 2**32 for key in vectors]
    assert_allclose(np.minimum(np.sqrt(ratios) + ratios, 1), kept, atol=1e-6)
    assert topic_purity(vectors) > topic_purity(fv.Vectors.from_gensim(wv)) - 0.1


@rows("Word2Vec(", "FastText(")
def test_gensims_trainers(row, sentences, text_file):
    given = {"sentences": sentences, "path": text_file, "folder": str(Path(text_file).parent)}
    assert_trained_as_gensim(run(row.ours, **given), run(row.theirs, **given))


def train_both(row, sentences, **names):
    theirs = run(f"Word2Vec(sentences, sg=1, {row.theirs})", sentences=sentences, **names)
    ours = run(
        f"fv.Word2Vec(architecture='skipgram', {row.ours}).fit(sentences)",
        sentences=sentences,
        **names,
    )
    return ours, theirs


@rows("vector_size=", "hs=", "negative=", "window=", "alpha=", "sample=")
def test_gensims_options(row, sentences):
    counts = Counter(word for line in sentences for word in line)
    n_tokens = sum(count for count in counts.values() if count >= 5)
    assert_trained_as_gensim(*train_both(row, sentences, n_tokens=n_tokens))


@rows("max_final_vocab=")
def test_the_size_of_the_vocabulary(row):
    ours, theirs = train_both(row, [[f"w{i}" for i in range(n)] for n in range(100)] * 9)
    assert list(ours.vectors_) == theirs.wv.index_to_key == [f"w{i}" for i in range(60)]


@rows("workers=")
def test_threads_and_seed(row, sentences):
    ours, theirs = train_both(row, sentences)
    assert (ours.n_jobs, ours.random_state) == (theirs.workers, theirs.seed)
    assert_trained_as_gensim(ours, theirs)


@rows("callbacks=")
def test_callbacks(row, sentences):
    calls = Counter()

    class Callback(CallbackAny2Vec):
        def on_epoch_end(self, model):
            calls["theirs"] += 1

        def __call__(self, *_):
            calls["ours"] += 1

    train_both(row, sentences, callback=Callback())
    assert calls == {"ours": 5, "theirs": 5}


@rows("wv.vectors_lockf")
def test_frozen_pretrained_vectors(row, sentences, rng):
    given = fv.Vectors(["t0w0", "t1w1"], rng.standard_normal((2, 100)) / 10)
    given.save("given.txt")
    theirs = Word2Vec()
    theirs.build_vocab(sentences)
    run(row.theirs, wv=theirs.wv, path="given.txt")
    theirs.train(sentences, total_examples=len(sentences), epochs=1)
    ours = run(f"fv.Word2Vec({row.ours})", path="given.txt").fit(sentences)
    assert_same([ours.vectors_[given], theirs.wv[list(given)]], [given.matrix] * 2)


@rows("map(simple_preprocess")
def test_gensims_tokens(row):
    texts = ["A cat's 2nd Life, in São_Paulo!", "", "_x internationalisation b2b"]
    assert list(run(row.ours, texts=texts)) == list(run(row.theirs, texts=texts))


@rows("model.build_vocab")
def test_further_training(row, sentences):
    theirs, ours = small_models(sentences)
    more = [[*line, "t0wnew"] for line in sentences if all(word[1] == "0" for word in line)]
    run(row.theirs, model=theirs, more=more)
    run(row.ours, model=ours, more=more)
    assert set(ours.vectors_) == {*theirs.wv.index_to_key, "t0wrare"}  # It is 3 times in each.
    for vectors in ours.vectors_, theirs.wv:
        assert vectors.most_similar("t0wnew")[0][0].startswith("t0")


@rows("model.get_latest_training_loss")
def test_the_loss(row, models):
    theirs, ours = models
    curve = run(row.ours, model=ours)
    assert (len(curve), curve[-1] < curve[0]) == (theirs.epochs, True)
    assert run(row.theirs, model=theirs) > 0


@rows("model.wv", "model.syn1neg")
def test_the_two_matrices(row, models):
    """The rows of either matrix tell the topics apart."""
    theirs, ours = models
    their_rows = run(row.theirs, model=theirs)
    their_matrix = getattr(their_rows, "vectors", their_rows)
    our_matrix = np.asarray(run(row.ours, model=ours))
    assert our_matrix.shape == their_matrix.shape
    assert topic_purity(fv.Vectors(theirs.wv.index_to_key, their_matrix)) > 0.95
    assert topic_purity(fv.Vectors(ours.vectors_.keys(), our_matrix)) > 0.95


@rows("model.predict_output_word")
def test_predictions(row, models):
    for code, model in zip(row[:2], models, strict=True):
        predicted = run(code, model=model, words=["t3w1", "unknown", "t3w2"])
        assert [word[:2] for word, _ in predicted] == ["t3"] * 3


@rows(section="Queries")
@pytest.mark.parametrize("has_subwords", [False, True])
def test_gensims_queries(row, has_subwords, vectors, subword_model, rng):
    if "wmd" in row.ours:
        pytest.importorskip("ot")
    wv = vectors.to_gensim()
    if has_subwords:
        subword_model.wv.save("subwords.kv")  # A copy, since a row may change it.
        wv = KeyedVectors.load("subwords.kv")
    v = fv.Vectors.from_gensim(wv)
    keys = v.keys()
    triples = [keys[i : i + 3] for i in range(30)]
    answers = [v.analogy(*words, k=2)[i % 2][0] for i, words in enumerate(triples)]
    lines = [" ".join([*words, answer]) for words, answer in zip(triples, answers, strict=True)]
    Path("questions.txt").write_text("\n".join([": all", *lines, "no such words here"]))
    scored = [f"{keys[i]}\t{keys[2 * i]}\t{rng.random()}" for i in range(1, 30)]
    Path("pairs.txt").write_text("\n".join([*scored, "no\tsuch\t1"]))
    words = [*keys[3:9], "unknown"]
    if has_subwords and row.ours.startswith("v.subset"):
        words.pop()  # The row says that the two differ for an unseen word.
    given = {
        **dict(zip("abc", keys[20:23], strict=True)),
        "keys": keys[15:25],
        "words": words,
        "weights": rng.uniform(-1, 2, len(words)),
        "vector": rng.standard_normal(v.dim, np.float32),
        "questions": "questions.txt",
        "pairs": "pairs.txt",
    }
    theirs = run(row.theirs, wv=wv, **given)
    assert_same(run(row.ours, v=v, **given), wv if theirs is None else theirs)


@rows(section="Doc2Vec")
def test_gensims_doc2vec(row):
    sentences = topic_lines(80, length=100)
    keys = [f"{line[0][:2]} {number}" for number, line in enumerate(sentences)]
    tagged = [TaggedDocument(line, [key]) for line, key in zip(sentences, keys, strict=True)]
    theirs = Doc2Vec(tagged, vector_size=16, dm=0, sample=0, workers=1)
    theirs.save("d.model")
    given = {"sentences": sentences, "keys": keys, "tagged": tagged}
    given |= {"key": keys[3], "words": sentences[3]}
    their_result = run(row.theirs, model=theirs, **given)
    our_result = run(row.ours, model=fv.load("d.model"), **given)
    if isinstance(their_result, np.ndarray):
        assert_allclose(our_result, their_result, atol=0.2 * np.abs(their_result).max())
        return
    assert list(our_result.documents_) == their_result.dv.index_to_key
    assert our_result.architecture == ("dm" if their_result.dm else "dbow")
    assert our_result.train_words == their_result.dbow_words
    assert topic_purity(our_result.documents_) > 0.9


@rows('model.save("a.model")')
def test_saved_models(row, models):
    theirs, ours = models
    assert_same(fv.Vectors.from_gensim(theirs), run(row.theirs, model=theirs).wv)
    assert run(row.ours, model=ours).context_vectors_ == ours.context_vectors_


@rows("wv.save(", "KeyedVectors.load_word2vec_format")
def test_loaded_vectors(row, vectors):
    wv = vectors.to_gensim()
    wv.save_word2vec_format("a.bin", binary=True)
    wv.save_word2vec_format("glove.txt", write_header=False)
    assert_same(run(row.ours, v=vectors), run(row.theirs, wv=wv))


@rows("wv.save_word2vec_format")
def test_saved_vectors(row, vectors):
    run(row.theirs, wv=vectors.to_gensim())
    theirs = KeyedVectors.load_word2vec_format("a.bin", binary=True)
    Path("a.bin").unlink()
    run(row.ours, v=vectors)
    assert_same(
        fv.Vectors.from_gensim(KeyedVectors.load_word2vec_format("a.bin", binary=True)), theirs
    )


@rows("load_facebook_vectors")
def test_loaded_subwords(row, subword_model):
    save_facebook_model(subword_model, "a.bin")
    ours, theirs = run(row.ours), run(row.theirs)
    assert_same((ours, ours["t0wunseen"]), (theirs, theirs["t0wunseen"]))


@rows("save_facebook_model")
def test_saved_subwords(row, subword_model, sentences):
    ours = fv.Word2Vec(16, subwords=(3, 6), buckets=2000, epochs=1).fit(sentences)
    for code, model, vectors in (
        (row.theirs, subword_model, subword_model.wv),
        (row.ours, ours, ours.vectors_),
    ):
        run(code, model=model)
        assert_same(fasttext.load_model("a.bin")["t0wunseen"], vectors["t0wunseen"])


def assert_trained_as_fasttext(ours, theirs):
    options = theirs.f.getArgs()
    objective = {"ns": "negative", "hs": "hierarchical", "softmax": "softmax"}[options.loss.name]
    assert settings_of(ours) == {
        "architecture": options.model.name,
        "objective": objective,
        "negatives": options.neg if objective == "negative" else 0,
        "noise_exponent": 0.5,  # fixed in fastText's NegativeSamplingLoss
        "subwords": (options.minn, options.maxn, options.bucket) if options.maxn else None,
        "learning_rate": options.lr,
        "window": options.ws,
        "epochs": options.epoch,
        "dim": options.dim,
    }
    assert ours.subsample == options.t
    counts = dict(zip(*theirs.get_words(include_freq=True), strict=True))
    del counts["</s>"]
    assert dict(zip(ours.vectors_, ours.vectors_.counts, strict=True)) == counts
    their_vectors = fv.Vectors(counts, [theirs[word] for word in counts])
    assert topic_purity(ours.vectors_) > topic_purity(their_vectors) - 0.1


def train_as_fasttext(text_file, **options):
    """Train as the row for `train_unsupervised` says, at a small size and with further options."""
    (row,) = (row for row in ROWS if row.theirs.startswith("train_unsupervised"))
    model = run(row.ours.removesuffix(".fit(path)"))
    return model.set_params(**{"dim": 16, "buckets": 2000} | options).fit(text_file)


@rows("train_unsupervised")
def test_fasttexts_trainer(row, text_file):
    train = partial(fasttext.train_unsupervised, **SMALL_FASTTEXT)
    theirs = run(row.theirs, train_unsupervised=train, path=text_file)
    assert_trained_as_fasttext(train_as_fasttext(text_file), theirs)


@rows("fasttext skipgram")
def test_fasttexts_command(row, text_file):
    """fastText's command is not installed, so its Python binding stands in for it."""
    _, architecture, _, source, *_ = row.theirs.split()
    Path(source).symlink_to(text_file)
    theirs = fasttext.train_unsupervised(source, model=architecture, **SMALL_FASTTEXT)
    assert main(shlex.split(f"{row.ours} --dim 16 --buckets 2000 --save-model m.fv")[1:]) == 0
    ours = fv.Word2Vec.load("m.fv")
    assert_trained_as_fasttext(ours, theirs)
    assert_same(fasttext.load_model("b.bin")["t0wunseen"], ours.vectors_["t0wunseen"])


@rows("model=", "loss=", "lr=", "neg=", "minn=")
def test_fasttexts_options(row, text_file):
    theirs = fasttext.train_unsupervised(text_file, **SMALL_FASTTEXT | run(f"dict({row.theirs})"))
    assert_trained_as_fasttext(train_as_fasttext(text_file, **run(f"dict({row.ours})")), theirs)


@rows("pretrainedVectors=")
def test_fasttexts_pretrained_vectors(row, text_file, rng):
    """After very little training, both models still have the given direction for a word."""
    given = fv.Vectors(["t0w0", "absent"], rng.standard_normal((2, 16)) * 9)
    given.save("given.vec")
    their_options = run(f"dict({row.theirs})", path="given.vec")
    theirs = fasttext.train_unsupervised(text_file, lr=1e-5, **SMALL_FASTTEXT, **their_options)
    our_options = run(f"dict({row.ours})", path="given.vec")
    ours = train_as_fasttext(text_file, learning_rate=1e-5, **our_options).vectors_
    assert min(given.similarity("t0w0", model["t0w0"]) for model in (ours, theirs)) > 0.99
    assert ("absent" in ours, "absent" in theirs.words) == (False, True)


@pytest.fixture(scope="module")
def fasttext_file(text_file, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("fasttext") / "a.bin")
    fasttext.train_unsupervised(text_file, t=1, **SMALL_FASTTEXT).save_model(path)
    return path


@rows("model.get_word_vector", "model.get_nearest", "model.get_analogies", "model.get_sentence")
@pytest.mark.parametrize("word", ["t0w1", "t0wunseen"])
def test_fasttexts_queries(row, word, fasttext_file):
    given = {"word": word, "a": word, "b": "t1w1", "c": "t2w1", "text": f"t3w1 {word}  t3w1"}
    ours = run(row.ours, v=fv.load(fasttext_file), **given)
    theirs = run(row.theirs, model=fasttext.load_model(fasttext_file), **given)
    if isinstance(theirs, list):  # Neighbours with almost equal scores may change places.
        assert_same([score for score, _ in ours], [score for score, _ in theirs])
        assert len({key for _, key in ours} & {key for _, key in theirs}) >= 9
    else:
        assert_same(ours, theirs)


@rows("load_model")
def test_a_loaded_fasttext_model(row, fasttext_file):
    Path("a.bin").symlink_to(fasttext_file)
    ours, theirs = run(row.ours), run(row.theirs)
    assert_same(ours.matrix, [theirs[word] for word in theirs.words])


@rows("model.save_model")
def test_a_saved_fasttext_model(row, fasttext_file):
    reopened = []
    for code in row[:2]:
        run(code, model=fasttext.load_model(fasttext_file), v=fv.load(fasttext_file))
        model = fasttext.load_model("b.bin")
        reopened.append((model.words, model["t0w1"], model["t0wunseen"]))
        Path("b.bin").unlink()
    assert_same(*reopened)


@rows("util.reduce_model")
def test_a_reduced_fasttext_model(row, fasttext_file):
    ours = run(row.ours, v=fv.load(fasttext_file))
    theirs = run(row.theirs, model=fasttext.load_model(fasttext_file))
    assert ours["t0wunseen"].shape == theirs["t0wunseen"].shape
    their_vectors = fv.Vectors(theirs.words, [theirs[word] for word in theirs.words])
    assert topic_purity(ours) > topic_purity(their_vectors) - 0.02


@pytest.fixture
def labelled_file():
    Path("labelled.txt").write_text(label_lines(TEXTS, LABELS))
    return "labelled.txt"


@rows("train_supervised", is_supervised=True)
def test_fasttexts_supervised_training(row, labelled_file):
    ours, theirs = (run(code, path=labelled_file) for code in (row.ours, row.theirs))
    assert [[f"__label__{x}"] for x in ours.predict(NEW_TEXTS)] == theirs.predict(NEW_TEXTS)[0]


@rows("epoch=", "dim=", "loss=", is_supervised=True)
def test_fasttexts_supervised_options(row, labelled_file):
    plain = {"dim": 16, "word_ngrams": 1, "subwords": None, "buckets": 2000, "loss": "softmax"}
    fv.TextClassifier(**plain | run(f"dict({row.ours})")).fit(labelled_file).save("ours.bin")
    theirs = fasttext.train_supervised(labelled_file, **SMALL_FASTTEXT | run(f"dict({row.theirs})"))
    ours = fasttext.load_model("ours.bin")
    assert sorted(ours.words) == sorted(theirs.words)
    for name in "dim", "wordNgrams", "minn", "maxn", "bucket", "loss":
        assert getattr(ours.f.getArgs(), name) == getattr(theirs.f.getArgs(), name)


@rows("load_model", "model.", is_supervised=True)
def test_fasttexts_classifier(row, labelled_file):
    options = SMALL_FASTTEXT | {"wordNgrams": 2, "epoch": 50, "lr": 1}
    fasttext.train_supervised(labelled_file, **options).save_model("a.bin")
    given = {"texts": NEW_TEXTS, "text": NEW_TEXTS[0], "path": labelled_file}
    results = []
    for code, load in (row.ours, fv.TextClassifier.load), (row.theirs, fasttext.load_model):
        results.append(run(code, model=load("a.bin"), **given))
        for path in Path().glob("b.*"):
            results[-1] = fasttext.load_model(path.name).predict(NEW_TEXTS)[0]
            assert results[-1] == [[f"__label__{label}"] for label in NEW_LABELS]
            path.unlink()
    ours, theirs = results
    if row.theirs.endswith(".labels"):
        ours, theirs = [f"__label__{label}" for label in ours], sorted(theirs)
    elif "predict" in row.theirs:
        labels = [[f"__label__{label}" for label in own] for own in ours.labels]
        ours = labels, [own[own > 0] for own in ours.probabilities]
    assert_same(ours, theirs)


def test_every_row_has_a_test():
    assert [row.theirs for row in ROWS if row not in covered] == []
