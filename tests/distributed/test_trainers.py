import json
import os
import pickle
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import dask.bag
import distributed
import numpy as np
import pytest
from sklearn.base import clone

import fastvec as fv
from fastvec.cli import main
from fastvec.distributed.actor_group import ActorGroup
from fastvec.text.sources.file_splits import MIN_SPLIT_BYTES
from tests.distributed.conftest import WIDE_TOPICS
from tests.helpers import prose_lines, topic_lines, topic_purity


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, lines = tmp_path_factory.mktemp("text"), [" ".join(x) for x in topic_lines()]
    for i, part in enumerate(
        [lines[:1500], [], *(lines[i : i + 50] for i in range(1500, 2000, 50))]
    ):
        (folder / f"{i:02}.txt").write_text("\n".join(part))
    return folder


def same_corpus(ours, local):
    assert (ours.keys, ours.counts.tolist()) == (local.keys, local.counts.tolist())
    assert ours._tokenizer == local._tokenizer
    assert ours.n_documents == local.n_documents
    np.testing.assert_array_equal(ours.ids, local.ids)
    assert list(ours[-2000:]) == list(local[-2000:])


def test_workers_read_the_same_corpus(client, files):
    corpus = fv.Corpus(files, client=client, stop_words=["t0w0"])
    assert len(corpus) == 2000
    assert "ids" not in vars(corpus)
    same_corpus(corpus, fv.Corpus(files, stop_words=["t0w0"]))
    same_corpus(pickle.loads(pickle.dumps(corpus)), corpus)


def test_workers_share_one_large_file(client, tmp_path):
    line = " ".join(f"w{i}" for i in range(700)).encode()
    (path := tmp_path / "large.txt").write_bytes(
        (line + b"\r\n") * (MIN_SPLIT_BYTES // len(line) + 1)
    )
    with distributed.get_task_stream(client) as stream:
        corpus = fv.Corpus(path, client=client)
    assert sum(task["key"].startswith("read_part-") for task in stream.data) == 2
    same_corpus(corpus, fv.Corpus(path))


@pytest.mark.parametrize(
    ("items", "options"),
    [
        (["The cat.", "", "A Dog, the cat"] * 5, {"tokenizer": "words", "lowercase": True}),
        (["a,b", "b,c"] * 5, {"tokenizer": lambda line: line.split(",")}),
        ([{"text": "a b"}, {"text": "b c"}] * 5, {"field": "text"}),
        ([[1, 2], [2, -3]] * 5, {}),
    ],
)
def test_a_bag_is_read_as_its_items_are(client, items, options):
    bag = dask.bag.from_sequence(items, npartitions=4)
    same_corpus(fv.Corpus(bag, client=client, **options), fv.Corpus(items, **options))


@pytest.mark.parametrize("context", ["symmetric", "position"])
def test_counts_equal_the_local_ones(client, files, context):
    ours, local = (
        fv.cooccurrence(files, 3, context=context, max_memory=100_000, client=c)
        for c in (client, None)
    )
    assert ours.keys == local.keys
    for name in "indptr", "indices", "data":
        np.testing.assert_array_equal(getattr(ours.matrix, name), getattr(local.matrix, name))


@pytest.mark.parametrize("architecture", ["skipgram", "cbow"])
def test_word2vec_finds_the_topics(client, files, architecture):
    options = {"subsample": 0, "architecture": architecture, "random_state": 0}
    model, local = (fv.Word2Vec(20, client=c, **options).fit(files) for c in (client, None))
    assert topic_purity(model.vectors_) > 0.99
    assert model.loss_curve_[-1] == pytest.approx(local.loss_curve_[-1], rel=0.1)
    assert (clone(model).client, pickle.loads(pickle.dumps(model)).client) == (client, None)
    grown = model.partial_fit([["new", "t3w1", "t3w2", "t3w5"]] * 50).vectors_
    assert grown.most_similar("new", 1)[0][0][:2] == "t3"
    model.retire("new").set_params(half_life=1)
    for _ in range(8):
        model.partial_fit([["t0w0", "t3w1", "t3w2", "t3w5"]] * 20)
    assert model.vectors_.most_similar("t0w0", 1)[0][0][:2] == "t3"


def test_minibatch_cbow_is_chosen_and_trained_as_it_is_locally(client):
    lines = prose_lines()
    model, local = (fv.Word2Vec(32, client=c, random_state=0).fit(lines) for c in (client, None))
    assert model.options_ == local.options_ | {"architecture": "minibatch-cbow"}
    assert model.loss_curve_[-1] == pytest.approx(local.loss_curve_[-1], rel=0.1)
    ours, theirs = (topic_purity(m.partial_fit(lines[:100]).vectors_) for m in (model, local))
    assert ours > theirs - 0.1 > 0.8  # Seeds alone give 0.87 to 0.95.


@pytest.mark.parametrize("start", ["ppmi", "random"])
def test_glove_fits_as_well_as_locally(client, wide, start):
    model, local = (
        fv.GloVe(20, start=start, client=c, random_state=0).fit(wide) for c in (client, None)
    )
    assert model.loss_curve_[-1] == pytest.approx(local.loss_curve_[-1], rel=0.05)
    near = np.array([m.vectors_.search(range(20 * WIDE_TOPICS), 5).keys for m in (model, local)])
    ours, theirs = (near[..., 1:] // 20 == near[..., :1] // 20).mean(axis=(1, 2))
    assert ours > theirs - 0.1 > 0.2
    counts = fv.cooccurrence(wide, model.options_["window"]).matrix.tocoo()
    contexts = model.context_vectors_.matrix
    fitted = (model.vectors_.matrix - contexts) @ contexts.T
    fitted += model.biases_[:, None] + model.context_biases_
    errors = fitted[counts.row, counts.col] - np.log(counts.data)
    loss = np.mean(np.minimum(1, counts.data / model.options_["x_max"]) ** 0.75 * errors**2)
    assert loss == pytest.approx(model.loss_curve_[-1], rel=0.2)


def test_glove_starts_as_locally_when_the_workers_do_not_divide_the_groups(new_client, wide):
    options = {"dim": 8, "epochs": 1, "learning_rate": 1e-9, "random_state": 0}
    with new_client(3) as client:
        model, local = (fv.GloVe(client=c, **options).fit(wide) for c in (client, None))
    np.testing.assert_allclose(model.vectors_.matrix, local.vectors_.matrix, atol=1e-4)


@pytest.mark.parametrize("method", ["two-step", "one-step"])
def test_eigenwords_equal_the_local_ones(client, files, method):
    model, local = (
        fv.Eigenwords(7, method=method, client=c, random_state=0).fit(files) for c in (client, None)
    )
    np.testing.assert_allclose(model.vectors_.matrix, local.vectors_.matrix, atol=1e-4)


def test_ppmi_equals_the_local_one(client, files):
    model, local = (fv.PPMI(7, client=c, random_state=0).fit(files) for c in (client, None))
    np.testing.assert_allclose(model.vectors_.matrix, local.vectors_.matrix, atol=1e-4)


@pytest.mark.parametrize(
    ("new", "fatal_call"),
    [
        (lambda **x: fv.Word2Vec(8, epochs=3, **x), 7),
        (lambda **x: fv.GloVe(8, epochs=3, **x), 6),  # in the start's SVD
        (lambda **x: fv.GloVe(8, epochs=3, **x), 21),
        (lambda **x: fv.Eigenwords(8, **x), 5),
        (lambda **x: fv.PPMI(8, **x), 6),
    ],
)
def test_a_killed_worker_changes_nothing(
    client, wide, tmp_path, monkeypatch, caplog, new, fatal_call
):
    text = np.where(wide.ids < 0, "\n", wide.ids.astype(str))
    (tmp_path / "text").write_text(" ".join(text))
    whole = new(client=client, random_state=0).fit(tmp_path / "text")
    calls, call = [], ActorGroup.call
    caplog.set_level("WARNING")

    def call_and_kill(crew, *arguments):
        calls.append(None)
        if len(calls) == fatal_call:
            os.kill(client.run(os.getpid)[crew.addresses[1]], signal.SIGKILL)
        return call(crew, *arguments)

    monkeypatch.setattr(ActorGroup, "call", call_and_kill)
    assert new(client=client, random_state=0).fit(tmp_path / "text").vectors_ == whole.vectors_
    assert "going back to the last snapshot" in caplog.text


@pytest.mark.parametrize("trainer", [fv.Word2Vec, fv.GloVe])
def test_a_run_resumes_from_a_checkpoint(client, wide, tmp_path, trainer):
    options = {"dim": 8, "epochs": 2, "client": client, "random_state": 0}
    trainer(**options, checkpoint=tmp_path / "run", callback=lambda *_: True).fit(wide)
    resumed = trainer(**options, checkpoint=tmp_path / "run").fit(wide)
    assert resumed.vectors_ == trainer(**options).fit(wide).vectors_


def test_a_worker_with_several_threads(new_client, files):
    with new_client(1, threads_per_worker=3) as client:
        assert topic_purity(fv.Word2Vec(20, subsample=0, client=client).fit(files).vectors_) > 0.99
    with pytest.raises(ConnectionError, match="cannot reach the Dask scheduler"):
        fv.Word2Vec(client=client).fit(files)


def test_what_a_cluster_cannot_do_is_named(client, files):
    for options, message in [
        ({"subwords": (3, 6)}, "not subwords"),
        ({"objective": "hierarchical"}, "not objective='hierarchical'"),
        ({"learning_rate": 1e6}, "diverged"),
    ]:
        with pytest.raises(ValueError, match=message):
            fv.Word2Vec(client=client, **options).fit(files)
    with pytest.raises(ValueError, match="needs text"):
        fv.GloVe(client=client).fit(fv.cooccurrence(files))
    with pytest.raises(ValueError, match="no line has two words"):
        fv.GloVe(client=client).fit(["a", "b"] * 9)
    with pytest.raises(TypeError, match=r"must be a distributed\.Client"):
        fv.Word2Vec(client="127.0.0.1:8786").fit(files)


def test_a_file_that_a_worker_cannot_see(client, tmp_path):
    def write(name):
        import fsspec

        fsspec.filesystem("memory").pipe(name, b"a b")  # each process has its own

    with pytest.raises(FileNotFoundError, match=r"the worker at .*absent"):
        fv.Corpus(tmp_path / "absent", client=client)
    client.run(write, "/text/everywhere")
    client.run(write, "/text/private", workers=list(client.nthreads())[:1])
    with pytest.raises(FileNotFoundError, match=r"only one sees .*private"):
        fv.Corpus("memory://text/*", client=client)


def test_a_worker_with_another_version(client, files, monkeypatch):
    monkeypatch.setattr(fv, "__version__", "99.0")
    with pytest.raises(RuntimeError, match=r"install fastvec 99\.0 there"):
        fv.Word2Vec(client=client).fit(files)


def test_the_command_line(client, files, tmp_path, capsys):
    command = ["train", str(files), "-o", str(tmp_path / "v.fv"), "--subsample", "0", "--json"]
    assert main([*command, "--scheduler", client.scheduler.address]) == 0
    assert json.loads(capsys.readouterr().out)["tokens"] == 24_000
    assert topic_purity(fv.load(tmp_path / "v.fv")) > 0.99
    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        silent.bind(("127.0.0.1", 0))
        assert main([*command, "--scheduler", f"127.0.0.1:{silent.getsockname()[1]}"]) == 1
    assert "cannot reach the Dask scheduler" in capsys.readouterr().err


def test_the_command_line_never_writes_over_its_text(client, files, capsys):
    command = ["train", str(files), "-o", str(files / "00.txt"), "--scheduler"]
    assert main([*command, client.scheduler.address]) == 1
    assert "would be overwritten" in capsys.readouterr().err


def test_a_retired_worker_is_a_lost_one(client, new_client, wide):
    with new_client(2) as own, ThreadPoolExecutor(1) as background:

        def retire(epoch, *_):
            if epoch == 1:
                background.submit(own.retire_workers, list(own.nthreads())[:1])

        options = {"epochs": 4, "client": own, "random_state": 0}
        whole = fv.Word2Vec(8, **options).fit(wide).vectors_
        assert fv.Word2Vec(8, **options, callback=retire).fit(wide).vectors_ == whole


def test_text_that_changed_is_not_taken_for_a_lost_shard(new_client, tmp_path):
    (tmp_path / "text").write_text("a b c\n" * 100)
    with new_client(1) as client:
        corpus = fv.Corpus(tmp_path / "text", client=client)
        corpus._shards.checksum()
        (tmp_path / "text").write_text("a b b\n" * 100)
        client.restart_workers(list(client.nthreads()))
        with pytest.raises(ValueError, match="has changed"):
            corpus.save(tmp_path / "corpus.fv")


def test_a_checkpoint_knows_its_text_on_any_cluster(client, new_client, tmp_path):
    lines, options = topic_lines(100), {"dim": 4, "epochs": 1, "checkpoint": tmp_path / "run"}
    first = fv.Word2Vec(**options, client=client).fit(lines).vectors_
    with new_client(1) as other:
        assert fv.Word2Vec(**options, client=other).fit(lines).vectors_ == first
    with pytest.raises(ValueError, match="another text"):
        fv.Word2Vec(**options, client=client).fit(lines[::-1])


def test_a_poll_does_not_depend_on_the_clients_own_short_list(client, monkeypatch):
    from fastvec.distributed.cluster import Cluster

    monkeypatch.setattr(client, "scheduler_info", lambda **_: {"workers": {}})
    monkeypatch.setattr("fastvec.distributed.cluster.NO_WORKER_TIMEOUT_SECONDS", 0)
    assert len(Cluster(client).live_workers()) == 3
