"""`compare` finds planted changes, and keeps its error rate where nothing changed."""

import json
import warnings

import numpy as np
import pytest
from scipy.stats import false_discovery_control

import fastvec as fv
from fastvec.analysis.comparison.inference import benjamini_hochberg
from fastvec.cli import main

SWAPS = {f"t{t}w{t}": f"t{t ^ 1}w{t ^ 1}" for t in range(6)}


def documents(seed, n=800, length=12):
    """Return documents that are each mostly on one of 20 topics of 10 words."""
    rng = np.random.default_rng(seed)
    own = rng.integers(20, size=(n, 1))
    topics = np.where(rng.random((n, length)) < 0.8, own, rng.integers(20, size=(n, length)))
    names = np.array([[f"t{topic}w{word}" for word in range(10)] for topic in range(20)])
    return names[topics, rng.integers(10, size=(n, length))].tolist()


def swapped(lines):
    return [[SWAPS.get(word, word) for word in line] for line in lines]


A, B = documents(0), swapped(documents(1))


@pytest.fixture(scope="module")
def result():
    return fv.compare(A, B, n_jobs=1)


def test_planted_changes_come_first_with_their_neighbours(result):
    table = result.to_pandas()
    first = table[:6]
    assert set(first["key"]) == set(SWAPS)
    assert first["changed"].all()
    assert table["changed"].sum() <= 8
    assert (first["low"] > first["control"]).all()
    assert ((table["low"] <= table["change"]) & (table["change"] <= table["high"])).all()
    assert table["low"][~table["changed"]].is_monotonic_decreasing
    for row in first.itertuples():
        assert {word[:3] for word in row.neighbors_a} == {row.key[:3]}
        assert {word[:3] for word in row.neighbors_b} == {SWAPS[row.key][:3]}
        assert row.count_b == sum(line.count(row.key) for line in B)
        assert row.documents_a == sum(row.key in line for line in A)


def test_a_seed_gives_one_result_on_any_number_of_threads(result):
    assert fv.compare(A, B, n_jobs=3).to_dict() == result.to_dict()
    assert fv.compare(A, B, random_state=1).to_dict() != result.to_dict()


@pytest.mark.parametrize("n_second", [800, 100])
def test_p_values_are_even_although_words_bunch_in_documents(n_second):
    runs = []
    for seed in range(5):
        lines = [line * (1 + i % 7) for i, line in enumerate(documents(seed, 800 + n_second))]
        runs.append(fv.compare(lines[:800], lines[800:]))
    assert sum(run.changed.any() for run in runs) <= 1
    assert 0.01 < np.mean(np.concatenate([run.p_value for run in runs]) <= 0.05) < 0.08
    assert np.mean(np.concatenate([run.low for run in runs]) == 0) > 0.95


def test_a_change_of_frequency_alone_is_no_change(rng):
    rarer = [
        [word for word in line if word not in SWAPS or rng.random() < 0.25]
        for line in documents(1, 2000)
    ]
    assert not fv.compare(A, rarer).changed.any()


def test_identical_corpora_have_no_change():
    same = fv.compare(A, A)
    assert (same.changed.sum(), same.change.max(), len(same)) == (0, 0, 200)


def test_intervals_hold_the_change_of_far_larger_corpora():
    vectors = fv.PPMI(32, random_state=0).fit(documents(9)).vectors_

    def table(seed, n):
        a, b = documents(seed, n), swapped(documents(seed + 1, n))
        return fv.compare(a, b, trainer=vectors).to_pandas().set_index("key").loc[list(SWAPS)]

    truth = table(0, 10_000)["change"]
    runs = [table(seed, 800) for seed in range(2, 12, 2)]
    assert np.mean([truth.between(run["low"], run["high"]) for run in runs]) > 0.85


def test_another_trainer_is_copied_and_then_fitted():
    trainer = fv.Word2Vec(20, epochs=10, random_state=0)
    assert set(fv.compare(A, B, trainer=trainer).keys[:6]) == set(SWAPS)
    assert not hasattr(trainer, "vectors_")


def test_blocks_stand_in_for_the_lines_of_an_unbroken_text():
    a, b = ([[word for line in lines for word in line]] for lines in (A, B))
    with pytest.raises(ValueError, match=r"corpus a has too few documents: 1.*block_size"):
        fv.compare(a, b)
    assert set(fv.compare(a, b, block_size=48).keys[:6]) == set(SWAPS)


def test_documents_of_very_different_lengths_get_a_warning():
    joined = [[word for line in B[i : i + 8] for word in line] for i in range(0, len(B), 8)]
    with pytest.warns(UserWarning, match="12 tokens on average in a, and 96 in b"):
        fv.compare(A, joined)


def test_sentences_of_longer_texts_get_a_warning(rng):
    def sentences(lines):
        return [[*line, f"name{number // 4}"] for number, line in enumerate(lines)]

    with pytest.warns(UserWarning, match="neighbouring lines of b share rare words"):
        fv.compare(A, sentences(B))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert fv.compare(A, rng.permutation(sentences(B)).tolist()).keys[0] in SWAPS
        assert fv.compare(A, sentences(B), block_size=52).keys[0] in SWAPS


def test_integer_tokens_empty_lines_and_unshared_words():
    a = [[1, 2, 3], [], [4, 5, 6], [7, 2, 3]] * 10
    b = [[], [9, 8], [1, 2, 3], [4, 5, 6], [7, 5, 6]] * 15
    found = fv.compare(a, b)
    assert (found.keys[0], found.counts[0].tolist()) == (7, [10, 15])
    assert sorted(found.keys) == [1, 2, 3, 4, 5, 6, 7]


def test_one_shared_word_is_enough():
    found = fv.compare(["a bank of sand"] * 20, ["the bank lends money"] * 20)
    assert (found.keys, found.changed.tolist()) == (["bank"], [True])
    assert set(found.neighbors_a[0]) == {"a", "of", "sand"}


@pytest.mark.parametrize(
    ("a", "b", "options", "message"),
    [
        (A, [], {}, "corpus b is empty"),
        (A, ["x y"] * 9, {}, "share 0 words"),
        (A, [[1, 2]] * 9, {}, "integers"),
        (A, B[:2], {}, "corpus b has too few documents: 2"),
        (["x", "y"] * 9, ["x", "y"] * 9, {}, "two words"),
        (["x"] * 9, ["x y z"] * 9, {}, "no shared word has a neighbour"),
        (A, B, {"trainer": fv.Vectors(["x"], [[1]])}, "know 0 of"),
        (A, B, {"trainer": fv.Word2Vec}, "trainer must be"),
        (A, B, {"n_resamples": 3}, "n_resamples"),
        (A, B, {"error_rate": 0}, "error_rate"),
        (A, B, {"min_documents": 1}, "min_documents"),
        (A, B, {"block_size": 0}, "block_size"),
    ],
)
def test_what_cannot_be_compared_gets_a_clear_error(a, b, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fv.compare(a, b, **options)


def test_benjamini_hochberg_is_scipys(rng):
    for power in range(1, 8):
        p_values = rng.random(50) ** power
        expected = false_discovery_control(p_values) <= 0.05
        np.testing.assert_array_equal(benjamini_hochberg(p_values, 0.05), expected)


def test_the_picture_has_the_surest_change_at_the_top(result):
    picture = fv.plot.changes(result, 9)
    assert picture.names[:9] == result.keys[:9]
    assert picture.points[0].tolist() == [result.change[0], 8]
    assert picture.points[9].tolist() == [result.control[0], 8]
    assert picture.intervals[0].tolist() == [result.low[0], result.high[0]]
    assert (picture.labels[0], picture.labels[8]) == ("changed", "not flagged")


def test_the_command(result, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, lines in ("a", A), ("b", B):
        records = [json.dumps({"text": " ".join(line).upper()}) for line in lines]
        (tmp_path / f"{name}.jsonl").write_text("\n".join(records))
    command = ["compare", "a.jsonl", "b.jsonl", "--field", "text", "--lowercase", "-k", "3"]
    assert main([*command, "--json", "-o", "changes.svg"]) == 0
    assert json.loads(capsys.readouterr().out) == result.to_dict(3)
    assert (tmp_path / "changes.svg").stat().st_size
    assert main(command) == 0
    rows = [line.split("\t") for line in capsys.readouterr().out.splitlines()]
    assert [row[0] for row in rows] == ["key", *result.keys[:3]]
    assert main([*command, "--error-rate", "2"]) == 1
    assert "error_rate" in capsys.readouterr().err
