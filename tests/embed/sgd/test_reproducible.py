"""Seeded threads, checkpoints and callbacks."""

import numpy as np
import pytest

import fastvec as fv
from fastvec.embed.sgd import engine
from fastvec.embed.trainer import MAX_WEIGHT
from fastvec.io.container import read_state
from tests.helpers import run_python, topic_lines, topic_purity

TRAINERS = [
    fv.Word2Vec(20, subsample=0),
    fv.Word2Vec(20, subsample=0, architecture="cbow"),
    fv.Word2Vec(20, subsample=0, objective="hierarchical"),
    fv.Word2Vec(20, subsample=0, objective="softmax"),
    fv.Word2Vec(20, subsample=0, window=None),
    fv.Word2Vec(20, subsample=0, subwords=(3, 6)),
    fv.GloVe(20),
]


@pytest.fixture(scope="module")
def topics():
    return fv.Corpus(topic_lines())


@pytest.fixture
def small_replicas(monkeypatch):
    """Let so small a corpus be shared between threads."""
    monkeypatch.setattr("fastvec.embed.sgd.replicas.TOKENS_PER_SQUARED_REPLICA", 1)
    monkeypatch.setattr("fastvec.embed.sgd.replicas.PERPLEXITY_PER_REPLICA", 1)
    monkeypatch.setattr("fastvec.embed.sgd.engine.MIN_REPLICA_TOKENS", 1)
    monkeypatch.setattr("fastvec.embed.sgd.schedule.JOB_PRODUCTS", 1e7)


@pytest.fixture(params=TRAINERS, ids=repr)
def new(request, small_replicas):
    trainer = request.param
    usual = trainer.get_params() | {"n_jobs": 3, "random_state": 1}
    return lambda **options: type(trainer)(**usual | options)


def test_a_seed_gives_the_same_bytes_on_several_threads(new, topics):
    first, second = new().fit(topics), new().fit(topics)
    assert (first.vectors_, first.loss_curve_) == (second.vectors_, second.loss_curve_)
    assert first.vectors_ != new(random_state=2).fit(topics).vectors_
    assert topic_purity(first.vectors_) > 0.97


def test_replicas_predict_every_pair_once(small_replicas, monkeypatch, topics):
    n_predictions = []
    take_totals = engine.ReplicaEngine.take_totals

    def spy(self, **options):
        totals = take_totals(self, **options)
        n_predictions.append(totals[1])
        return totals

    monkeypatch.setattr(engine.ReplicaEngine, "take_totals", spy)
    fv.Word2Vec(4, subsample=0, window=1, epochs=1, n_jobs=5, random_state=0).fit(topics)
    _, in_epoch, _ = n_predictions  # The loss is probed before and after.
    assert in_epoch == 2000 * 22


def test_the_number_of_cpus_does_not_change_a_seeded_result(small_replicas, monkeypatch, topics):
    def fit(n_cpus):
        monkeypatch.setattr("fastvec.core.threads.usable_cpus", lambda: n_cpus)
        return fv.Word2Vec(8, epochs=1, n_jobs=16, random_state=0).fit(topics).vectors_

    assert fit(1) == fit(4)


def test_a_seed_on_a_small_vocabulary_uses_one_thread(monkeypatch, topics):
    monkeypatch.setattr("fastvec.embed.sgd.replicas.TOKENS_PER_SQUARED_REPLICA", 1)
    one, many = (fv.Word2Vec(8, n_jobs=n, random_state=0).fit(topics).vectors_ for n in (1, 32))
    assert one == many


def test_a_callback_sees_each_epoch_and_can_stop(new, topics):
    seen = []
    model = new(callback=lambda *given: seen.append(given) or given[0] == 2).fit(topics)
    assert [epoch for epoch, _, _ in seen] == [1, 2]
    assert [loss for _, loss, _ in seen] == model.loss_curve_
    assert seen[0][2] != seen[1][2] == model.vectors_


def test_a_resumed_run_equals_a_whole_one(new, topics, tmp_path):
    whole, seen = new().fit(topics), []
    new(checkpoint=tmp_path / "run", callback=lambda epoch, *_: epoch == 2).fit(topics)
    resumed = new(checkpoint=tmp_path / "run", callback=lambda n, *_: seen.append(n)).fit(topics)
    assert seen == list(range(3, len(whole.loss_curve_) + 1))
    assert (resumed.vectors_, resumed.loss_curve_) == (whole.vectors_, whole.loss_curve_)
    assert new(checkpoint=tmp_path / "run").fit(topics).vectors_ == whole.vectors_


@pytest.mark.parametrize("subwords", [None, (3, 6)])
def test_a_run_that_is_killed_inside_an_epoch_resumes_there(tmp_path, subwords):
    code = f"""
        import multiprocessing, os, signal
        import fastvec as fv
        from fastvec.embed import checkpoint as run
        from fastvec.embed.sgd import engine, replicas
        from tests.helpers import topic_lines
        replicas.TOKENS_PER_SQUARED_REPLICA = replicas.PERPLEXITY_PER_REPLICA = 1
        engine.MIN_REPLICA_TOKENS = 1
        def fit(**options):
            model = fv.Word2Vec(8, n_jobs=2, random_state=0, subwords={subwords}, **options)
            return model.fit(topic_lines())
        def die():
            run.SAVE_INTERVAL_SECONDS, save = 0, run.TrainingRun.save
            def save_and_die(self, weights):
                save(self, weights)
                if len(self.losses) == 1 and self.position > 50:
                    os.kill(os.getpid(), signal.SIGKILL)
            run.TrainingRun.save = save_and_die
            fit(checkpoint={str(tmp_path / "run")!r})
        child = multiprocessing.get_context("fork").Process(target=die)
        child.start()
        child.join()
        seen, whole = [], fit()
        resumed = fit(checkpoint={str(tmp_path / "run")!r}, callback=lambda n, *_: seen.append(n))
        print(child.exitcode, seen[0], resumed.vectors_ == whole.vectors_)
        print(max(abs(a / b - 1) for a, b in zip(resumed.loss_curve_, whole.loss_curve_)) < 1e-9)
    """
    assert run_python(code).split() == ["-9", "2", "True", "True"]


@pytest.mark.parametrize("trainer", [fv.Word2Vec, fv.GloVe])
def test_a_checkpoint_from_another_run_is_refused_and_kept(trainer, topics, tmp_path):
    path, options = tmp_path / "run", {"dim": 4, "epochs": 2}
    if trainer is fv.GloVe:
        options["start"] = "random"  # Otherwise `init` would change the other options too.
    model = trainer(**options, checkpoint=path).fit(topics)
    saved, vectors = path.read_bytes(), model.vectors_
    with pytest.raises(ValueError, match="another text"):
        model.fit(topic_lines(seed=1))
    with pytest.raises(ValueError, match="another init"):
        model.set_params(init=vectors).fit(topics)
    with pytest.raises(ValueError, match=r"window=\d+, not 3"):
        model.set_params(window=3).fit(topics)
    with pytest.raises(ValueError, match="pass it as checkpoint="):
        fv.load(path)
    assert (path.read_bytes(), model.vectors_) == (saved, vectors)
    assert trainer(**options, n_jobs=1, checkpoint=path).fit(topics).vectors_ == vectors


def test_no_other_file_is_overwritten(topics, tmp_path, vectors):
    vectors.save(tmp_path / "v.fv")
    (tmp_path / "notes").write_text("my notes")
    for name in "v.fv", "notes":
        with pytest.raises(ValueError, match="not a checkpoint"):
            fv.Word2Vec(checkpoint=tmp_path / name).fit(topics)
    assert ((tmp_path / "notes").read_text(), fv.load(tmp_path / "v.fv")) == ("my notes", vectors)


def test_each_update_takes_over_the_checkpoint_of_the_last(topics, tmp_path):
    models = [fv.Word2Vec(4, random_state=0, checkpoint=path) for path in (None, tmp_path / "run")]
    for model in models:
        model.fit(topics).partial_fit(topics).partial_fit(topics).save(tmp_path / "m.fv")
    assert models[0].vectors_ == models[1].vectors_
    assert fv.load(tmp_path / "m.fv").checkpoint is None


def test_a_checkpoint_ends_with_the_last_epoch_before_a_run_diverged(tmp_path):
    n_saved_epochs = set()
    for seed in range(40):  # at this rate, most seeds blow up at once and a few take longer
        path, epochs = tmp_path / f"{seed}", []
        model = fv.Word2Vec(learning_rate=1e6, subsample=0, random_state=seed, checkpoint=path)
        model.set_params(callback=lambda epoch, *_, seen=epochs: seen.append(epoch))
        with pytest.raises(ValueError, match="diverged"):
            model.fit(np.ones((99, 1), int) * [1, 2])
        assert path.exists() == bool(epochs)
        if epochs:
            with path.open("rb") as file:
                _, state = read_state(file)
            assert len(state["losses"]) == len(epochs)
            assert all(np.abs(matrix).max() < MAX_WEIGHT for matrix in state["weights"].values())
        n_saved_epochs.add(len(epochs))
    assert min(n_saved_epochs) == 0 < max(n_saved_epochs)
