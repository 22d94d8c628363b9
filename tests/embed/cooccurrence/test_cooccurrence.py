import os
import tempfile

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import fastvec as fv
from fastvec.embed.cooccurrence.cca import offset_windows
from fastvec.embed.cooccurrence.counting import PairCounter, ignore_progress


def reference(lines, keys, window, context, weighting):
    distances = [d for d in range(-window, window + 1) if d]
    counts = np.zeros((len(keys), len(distances), len(keys)))
    for line in lines:
        rows = [keys.index(word) for word in line if word in keys]
        for i, row in enumerate(rows):
            for block, d in enumerate(distances):
                if 0 <= i + d < len(rows):
                    counts[row, block, rows[i + d]] += 1 / abs(d) if weighting == "harmonic" else 1
    if context == "position":
        return counts.reshape(len(keys), -1)
    part = {"symmetric": slice(None), "left": slice(window), "right": slice(window, None)}[context]
    return counts[:, part].sum(axis=1)


@given(
    st.lists(st.lists(st.integers(0, 12), max_size=15), max_size=8),
    st.integers(1, 6),
    st.sampled_from(["symmetric", "left", "right", "position"]),
    st.sampled_from(["harmonic", "flat"]),
    st.sampled_from([1, 7, 1000]),
    st.sampled_from([2, 9, 1000]),
)
def test_counts_match_a_loop_for_any_size_of_chunk_and_index(
    monkeypatch, lines, window, context, weighting, chunk, index
):
    monkeypatch.setattr("fastvec.embed.cooccurrence.counting.MAX_CHUNK_TOKENS", chunk)
    monkeypatch.setattr(PairCounter, "_max_positions", index)
    monkeypatch.setattr("fastvec.embed.cooccurrence.inverted_index.COPY_TOKENS", 20)
    monkeypatch.setattr("fastvec.embed.cooccurrence.inverted_index.MAX_PART_TOKENS", 20)
    lines = [*lines, [0, 1, 0, 1]]
    matrix, keys = fv.cooccurrence(lines, window, context=context, weighting=weighting, min_count=2)
    assert matrix.has_canonical_format
    np.testing.assert_allclose(
        matrix.toarray(), reference(lines, keys, window, context, weighting), 1e-7
    )


@pytest.fixture(scope="module")
def corpus():
    return fv.Corpus(np.random.default_rng(0).zipf(1.2, (600, 200)) % 9000)


def test_any_budget_and_any_threads_give_the_same_symmetric_bytes(corpus):
    roomy = fv.cooccurrence(corpus, min_count=1, n_jobs=1).matrix
    tight = fv.cooccurrence(corpus, min_count=1, n_jobs=3, max_memory="300 kB").matrix
    assert roomy.shape[0] > 4096
    assert (roomy != tight).nnz == (roomy != roomy.T).nnz == 0


@pytest.mark.parametrize("n_words", [40, 50_000])  # The larger table's sums are prefetched.
def test_split_blocks_are_the_counts_at_each_offset(rng, n_words):
    tokens = (rng.zipf(1.2, 20_000) % n_words).astype(np.int32)
    counter = PairCounter(offset_windows(3), n_words, len(tokens), 100_000, 0.5, splits_blocks=True)
    matrices = [matrix.to_scipy() for matrix in counter.count_text(tokens, 2, ignore_progress)]
    for distance, left, right in zip([1, 2, 3], matrices[::2], matrices[1::2], strict=True):
        pairs = tokens[:-distance], tokens[distance:]
        expected = scipy.sparse.csr_array((np.ones(len(pairs[0]), np.float32), pairs), right.shape)
        assert (right != expected.sqrt()).nnz == (left != right.T).nnz == 0


def test_no_temporary_file_outlives_an_interrupt(corpus, tmp_path, monkeypatch):
    def interrupt(*_):
        assert len(os.listdir("/proc/self/fd")) > n_open
        raise KeyboardInterrupt

    n_open = len(os.listdir("/proc/self/fd"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr("fastvec.core.progress.SilentBar.update", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fv.cooccurrence(corpus, max_memory="300kB")
    assert (os.listdir(tmp_path), len(os.listdir("/proc/self/fd"))) == ([], n_open)


@pytest.mark.parametrize(
    "option",
    [
        {"window": 0},
        {"context": "both"},
        {"weighting": 1},
        {"max_memory": "lots"},
        {"max_memory": 300},
    ],
)
def test_a_senseless_option_is_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        fv.cooccurrence(["a b"] * 5, **option)


@pytest.mark.parametrize("fit", [fv.cooccurrence, fv.GloVe().fit, fv.Eigenwords(1).fit])
def test_a_corpus_with_no_pairs(fit):
    with pytest.raises(ValueError, match="no line has two words"):
        fit(["a", "b"] * 9)


def test_many_chunks_keep_few_files_open(corpus, monkeypatch):
    monkeypatch.setattr("fastvec.embed.cooccurrence.counting.MAX_CHUNK_TOKENS", 6000)
    n_open = []
    monkeypatch.setattr(
        "fastvec.core.progress.SilentBar.update",
        lambda *_: n_open.append(len(os.listdir("/proc/self/fd"))),
    )
    fv.cooccurrence(corpus, max_memory="100kB")
    assert len(n_open) > 19
    assert max(n_open) - min(n_open) < 10
