"""The trainers at their defaults, on texts with planted structure that are unlike prose.

A bound is what gensim or Stanford's GloVe scores on the same text, less the spread between seeds.
"""

import itertools
from functools import partial

import numpy as np
import pytest
import scipy.sparse

import fastvec as fv
from benchmarks.quality.corpora import graph_walks, topics
from fastvec.embed.sgd import hogwild
from fastvec.embed.sgd.hot_rows import choose_merge_levels, limit_threads_by_contention

ZIPF = 1 / np.arange(100, 70_000) / (1 / np.arange(100, 70_000)).sum()


def scores(text, model):
    return text.score(model.fit(text.lines).vectors_)


@pytest.mark.parametrize("sizes", [(10, 2, 2000), (20, 4, 10_000), (64, 8, 50_000)])
def test_glove_finds_the_groups_of_a_small_vocabulary(sizes):
    found = scores(topics(*sizes, length=20), fv.GloVe())
    assert found == {"purity": 1, "dispersion": pytest.approx(1, abs=0.02)}


@pytest.mark.parametrize("sizes", [(20, 4, 5000), (500, 10, 50_000)])
def test_glove_finds_groups_that_never_meet(sizes):
    assert scores(topics(*sizes, own_share=1), fv.GloVe())["purity"] > 0.98


@pytest.mark.parametrize("scale", [1e-20, 1e-6, 1e9, 1e30])
def test_glove_finds_them_at_any_scale_of_counts(scale):
    text = topics(100, 5, 5000)
    counts = fv.cooccurrence(text.lines)
    counts.matrix.data *= scale
    found = text.score(fv.GloVe().fit(counts).vectors_)
    assert found == {"purity": 1, "dispersion": pytest.approx(1, abs=0.02)}


def test_glove_slows_down_only_for_the_rows_with_heavy_counts():
    """The few frequent words of a text among many rare ones, which set the mean weight."""
    heavy, light = topics(20, 4, 10_000, 20), topics(2000, 20, 10_000)
    renamed = [[str(2000 + int(word)) for word in line] for line in light.lines]
    vectors = fv.GloVe().fit(heavy.lines + renamed).vectors_
    assert heavy.score(vectors.head(20))["purity"] == 1
    assert light.score(vectors.subset(vectors.keys()[20:]))["purity"] > 0.98


@pytest.mark.parametrize(
    ("make_text", "options", "purity"),
    [
        (partial(topics, n_lines=2000, token_repeats=10), {}, 0.95),
        (partial(topics, n_lines=2000, token_repeats=10), {"subwords": (3, 6)}, 0.96),
        (partial(topics, 100, 5, 300, token_repeats=10), {"objective": "softmax", "dim": 16}, 0.9),
        (partial(topics, n_lines=2000), {"epochs": 100}, 0.975),
        (partial(topics, n_lines=1000, line_repeats=20), {"objective": "hierarchical"}, 0.98),
        (graph_walks, {"window": 10}, 0.735),
        (graph_walks, {"window": 10, "objective": "hierarchical"}, 0.75),
    ],
)
def test_word2vec_keeps_the_groups_of_repetitive_text(make_text, options, purity):
    assert scores(make_text(), fv.Word2Vec(n_jobs=2, random_state=0, **options))["purity"] > purity


@pytest.mark.parametrize("method", ["two-step", "one-step"])
def test_eigenwords_keep_the_groups_among_many_dimensions_of_noise(method):
    assert scores(topics(), fv.Eigenwords(method=method))["purity"] > 0.99


def test_two_step_eigenwords_name_the_remedy_for_lines_of_two_words():
    with pytest.raises(ValueError, match='pass method="one-step"'):
        fv.Eigenwords().fit(topics(length=2).lines)


def test_a_rate_that_plain_sgd_can_take_trains():
    assert scores(topics(n_lines=1000), fv.Word2Vec(learning_rate=0.3))["purity"] > 0.98


@pytest.mark.parametrize(("negatives", "dispersion"), [(5, 0.8), (15, 0.78)])
def test_unrelated_words_of_a_small_vocabulary_point_apart(negatives, dispersion):
    model = fv.Word2Vec(negatives=negatives, n_jobs=2)
    assert scores(topics(20, 4, 100_000, 20), model)["dispersion"] > dispersion


# With ten repeats, CBOW learns little but to predict a token from its copies, even on one thread.
@pytest.mark.parametrize(("architecture", "repeats"), [("skipgram", 10), ("cbow", 3)])
@pytest.mark.parametrize("n_threads", [2, 16])
def test_threads_with_private_rows_keep_the_quality_of_one(
    monkeypatch, architecture, repeats, n_threads
):
    """The workers take turns, a few lines each, as if every one had a core of its own."""

    def take_turns(self, segments, round):
        jobs = list(self.schedule.jobs(segments, round, segments_per_job=2))
        totals = list(map(hogwild.train_job, itertools.cycle(self.workers), jobs))
        self.merge_hot_rows()
        return np.sum(totals, axis=0)

    def ignore_the_limits(setup, inputs, outputs, _):
        return hogwild.HogwildThreads(setup, inputs, outputs, n_threads)

    text = topics(n_lines=2000, token_repeats=repeats)
    alone = scores(text, fv.Word2Vec(architecture=architecture, n_jobs=1))
    monkeypatch.setattr("fastvec.embed.sgd.hot_rows.MIN_MERGES", 1)  # Every row is then hot.
    monkeypatch.setattr("fastvec.embed.sgd.engine.HogwildThreads", ignore_the_limits)
    monkeypatch.setattr(hogwild.HogwildThreads, "train", take_turns)
    together = scores(text, fv.Word2Vec(architecture=architecture))
    assert together["purity"] > alone["purity"] - 0.03
    assert together["dispersion"] > alone["dispersion"] - 0.15  # The real limits lose less.


def test_more_threads_and_shorter_runs_keep_fewer_private_rows():
    one, two, sixteen = (choose_merge_levels(ZIPF, 100, 1e8, n)[-1] for n in (1, 2, 16))
    assert one == 0 < sixteen < two / 5
    assert 0 < choose_merge_levels(ZIPF, 100, 4e6, 2)[-1] < two / 5


def test_prose_gets_every_thread_and_a_few_words_get_one():
    assert [limit_threads_by_contention(ZIPF, 100, 6e7, n) for n in (1, 2, 16, 64)] == [
        1,
        2,
        16,
        64,
    ]
    assert limit_threads_by_contention(np.full(20, 1 / 20), 100, 1e9, 16) == 1
    assert limit_threads_by_contention(np.full(500, 1 / 500), 100, 1e6, 16) == 1
    assert limit_threads_by_contention(np.full(500, 1 / 500), 100, 1e9, 8) == 8


@pytest.fixture
def any_weights(monkeypatch):
    """Lift the bound on the weights, so that only the loss can show a divergence."""
    monkeypatch.setattr("fastvec.embed.trainer.MAX_WEIGHT", 1e30)


@pytest.mark.parametrize(
    "model",
    [
        fv.Word2Vec(learning_rate=0.9, epochs=1),
        fv.Word2Vec(learning_rate=0.4, objective="hierarchical"),
        fv.Word2Vec(learning_rate=0.6, architecture="cbow"),
        fv.GloVe(learning_rate=5),
        fv.GloVe(learning_rate=5, start="ppmi"),
    ],
    ids=repr,
)
def test_a_run_that_ends_worse_than_it_began_is_an_error(any_weights, model):
    with pytest.raises(ValueError, match=r"loss rose from [\d.]+ to .*lower learning_rate"):
        model.fit(topics(n_lines=1000).lines)


def test_an_update_that_ends_too_high_is_an_error_and_changes_nothing(monkeypatch):
    lines = topics(n_lines=1000).lines
    model = fv.Word2Vec().fit(lines)
    before = model.vectors_
    monkeypatch.setattr("fastvec.embed.trainer.LOSS_NOISE", 0.1)  # which no run can meet
    with pytest.raises(ValueError, match="loss rose"):
        model.partial_fit(lines)
    assert model.vectors_ is before


def test_a_resumed_run_is_judged_by_the_loss_that_it_first_began_with(monkeypatch, tmp_path):
    monkeypatch.setattr("fastvec.embed.trainer.LOSS_NOISE", 0.1)
    model = fv.Word2Vec(checkpoint=tmp_path / "run")
    for _ in range(2):
        with pytest.raises(ValueError, match=r"loss rose from 4\.1"):  # 6 log 2, for scores of 0
            model.fit(topics(n_lines=1000).lines)


@pytest.mark.parametrize("n_words", [2, 3, 50, 2000])
@pytest.mark.parametrize(
    "options",
    [
        {"negatives": 1},
        {"window": None},
        {"objective": "hierarchical"},
        {"objective": "softmax", "window": 20},
    ],
)
def test_a_text_with_nothing_to_learn_is_no_error(rng, n_words, options):
    corpus = fv.Corpus(rng.integers(n_words, size=(200, 50)))
    model = fv.Word2Vec(min_count=1, subsample=0, epochs=1, **options).fit(corpus)
    assert np.isfinite(
        model.partial_fit([[0, 1, 1]]).partial_fit(rng.integers(2, size=(2, 50))).vectors_.matrix
    ).all()


@pytest.mark.parametrize("n_words", [1, 2, 4, 30])
@pytest.mark.parametrize("count", [1, 100, 1e12])
def test_counts_with_nothing_to_learn_are_fitted(n_words, count):
    model = fv.GloVe(x_max=1).fit(scipy.sparse.csr_array(np.full((n_words, n_words), count)))
    assert model.loss_curve_[-1] <= max(model.loss_curve_[0] / 10, 1e-4)


def test_one_epoch_of_random_words_that_share_their_ngrams_lowers_the_loss(rng):
    lines = [[f"w{i}" for i in line] for line in rng.integers(25_000, size=(1000, 50))]
    model = fv.Word2Vec(64, epochs=1, min_count=1, subwords=(3, 3), buckets=1000).fit(lines)
    assert model.loss_curve_[0] < 6 * np.log(2)
