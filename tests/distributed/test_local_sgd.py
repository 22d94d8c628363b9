"""Word2vec's replicas: their plan, their merges, and what the scheduler and the client see."""

import time
from collections import Counter

import numpy as np
import pytest

import fastvec as fv
from fastvec.distributed import hosting, peers
from fastvec.distributed.actor_group import ActorGroup
from fastvec.distributed.cluster import Cluster, WorkerLost
from fastvec.embed.sgd.dask.combiners import INPUTS, CurvatureCombiner
from fastvec.embed.sgd.dask.plan import MergePlan
from fastvec.embed.sgd.objectives import NegativeSampling
from fastvec.embed.sgd.schedule import Schedule
from fastvec.embed.sgd.training_setup import TrainingSetup
from fastvec.embed.word2vec.windows import WindowExamples
from tests.helpers import topic_lines, topic_purity

SEEDED = {"dim": 8, "epochs": 3, "random_state": 0}


@pytest.mark.parametrize("seed", range(10))
def test_a_plan_covers_each_segment_and_each_row_once(seed):
    rng = np.random.default_rng(seed)
    n_tokens, n_rows = (int(10 ** rng.uniform(0, top)) for top in (10, 6))
    n_replicas = int(rng.integers(1, 70))
    schedule = Schedule(n_tokens=n_tokens, epochs=2, token_cost=5000, learning_rate=0.1, seed=0)
    plan = MergePlan.for_run(schedule, n_rows, n_replicas, n_replicas)
    rounds = list(schedule.rounds(0, 0, plan.round_lengths))
    steps = [step for round in rounds for step in plan.steps(round)]
    assert [0, *(step.stop for step in steps)] == [*(s.start for s in steps), schedule.n_segments]
    homes = np.sort([plan.home_rows(rank) for rank in range(n_replicas)], axis=None)
    np.testing.assert_array_equal(homes, np.arange(plan.n_padded_rows))
    assert plan.n_padded_rows >= n_rows


def test_rarer_words_are_merged_less_often():
    schedule = Schedule(n_tokens=10**7, epochs=1, token_cost=5000, learning_rate=0.1, seed=0)
    plan = MergePlan.for_run(schedule, 100_000, 4, 4)
    merges = Counter(block for step in range(16) for block in plan.due_blocks(step, 16))
    assert [merges[block] for block in range(16)] == [16, 8, 8, *[4] * 4, *[2] * 8, 0]


def test_on_a_quadratic_loss_merged_replicas_end_where_training_in_turn_would():
    rng = np.random.default_rng(0)
    counts, dim, n_replicas, rate_sum = 10_000 // np.arange(1, 201), 6, 5, 3.0
    examples = WindowExamples.from_counts(counts, counts, window=2, cbow=False, subsample=0)
    setup = TrainingSetup(examples, NegativeSampling(counts, 5, 0.75), None, dim, None)
    combiner = CurvatureCombiner(setup)
    weights = (1 + rng.normal(size=(2, 200, dim))).astype(np.float32)
    combiner.observe(weights, 0)

    partners = weights[1, combiner.typical_rows[1]].astype(np.float64)
    hessians = combiner.uses[INPUTS][:, None, None] * (partners.T @ partners / len(partners))
    one_step = np.eye(dim) - rate_sum / 2**20 * hessians  # The minimum is at 0.
    one, in_turn = (
        (np.linalg.matrix_power(one_step, n * 2**20) @ weights[0, :, :, None])[..., 0]
        for n in (1, n_replicas)
    )
    rows = weights[0].copy()
    copies = np.array([one] * n_replicas, np.float32)
    combiner.merge(INPUTS, np.arange(200), rows, copies, rate_sum)
    np.testing.assert_allclose(rows, in_turn, atol=1e-3)


def test_a_round_has_two_tasks_for_each_replica_and_sends_no_rows_to_the_client(
    client, wide, monkeypatch
):
    def record(cluster, function, *arguments, name="", **options):
        names[name] += 1
        return submit(cluster, function, *arguments, name=name, **options)

    submit, runs = Cluster.submit, []
    monkeypatch.setattr(Cluster, "submit", record)
    for epochs in 1, 3:
        runs.append(names := Counter())
        fv.Word2Vec(8, epochs=epochs, client=client).fit(wide)
    assert runs[1] - runs[0] == {"train": 2 * 3, "take_totals": 2 * 3}
    assert runs[1]["copy_home"] == 3


def test_text_that_is_sorted_by_topic_is_learned(client):
    lines = sorted(topic_lines(), key=lambda line: sorted(line)[len(line) // 2])
    model = fv.Word2Vec(20, subsample=0, client=client, random_state=0).fit(lines)
    assert topic_purity(model.vectors_) > 0.99


def test_frozen_rows_stay_as_they_are(client, wide):
    first = fv.Word2Vec(8, epochs=1, random_state=0).fit(wide).vectors_
    frozen = first.keys()[::2]
    second = fv.Word2Vec(**SEEDED, init=first, freeze=frozen, client=client).fit(wide).vectors_
    np.testing.assert_array_equal(second[frozen], first[frozen])
    assert (second[first.keys()[1::2]] != first[first.keys()[1::2]]).all()


@pytest.mark.parametrize(("is_snapshot_kept", "n_repeated"), [(True, 1), (False, 4)])
def test_a_loss_repeats_only_the_rounds_since_the_snapshot(
    client, wide, monkeypatch, is_snapshot_kept, n_repeated
):
    def fail_once(actors, method, arguments=()):
        calls[method] += 1
        if method == "take_totals" and calls[method] == 4:  # in the third epoch, after the probe
            raise WorkerLost("a worker is gone")
        return call(actors, method, arguments)

    whole = fv.Word2Vec(**SEEDED, client=client).fit(wide).vectors_
    calls, call = Counter(), ActorGroup.call
    monkeypatch.setattr(ActorGroup, "call", fail_once)
    if not is_snapshot_kept:
        monkeypatch.setattr(Cluster, "first_held", lambda *_: None)
    assert fv.Word2Vec(**SEEDED, client=client).fit(wide).vectors_ == whole
    assert calls["train"] == 5 + n_repeated


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_the_workers_drop_the_replicas_after_a_fit(client, wide, monkeypatch, is_interrupted):
    def interrupt(actors, method, arguments=()):
        if is_interrupted and method == "train":  # One replica starts, and waits for the others.
            first_round = arguments[0][0]._replace(epoch=0)
            task = hosting.call_actor, actors._name, 0, None, 2, method, first_round, []
            waiting.append(actors.cluster.submit(*task, on=actors.addresses[0]))
            raise KeyboardInterrupt
        return call(actors, method, arguments)

    def count_own_actors():
        found = client.run(lambda: [*hosting._hosted, *peers._open_peers]).values()
        return len({name for names in found for name in names} - earlier)

    earlier = {name for names in client.run(lambda: [*hosting._hosted]).values() for name in names}
    call, waiting = ActorGroup.call, []
    monkeypatch.setattr(ActorGroup, "call", interrupt)
    if is_interrupted:
        with pytest.raises(KeyboardInterrupt):
            fv.Word2Vec(8, client=client).fit(wide)
        assert isinstance(waiting[0].exception(timeout=60), WorkerLost)
    else:
        fv.Word2Vec(8, epochs=1, client=client).fit(wide)
    deadline = time.monotonic() + 60
    while count_own_actors() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not count_own_actors()


def test_workers_in_the_clients_process_give_the_same_result(client, new_client, wide):
    with new_client(3, processes=False, host=None) as threads:
        assert next(iter(threads.nthreads())).startswith("inproc://")
        ours = fv.Word2Vec(**SEEDED, client=threads).fit(wide).vectors_
    assert ours == fv.Word2Vec(**SEEDED, client=client).fit(wide).vectors_
