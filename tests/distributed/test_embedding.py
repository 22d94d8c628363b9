import dask.array
import dask.bag
import dask.dataframe
import numpy as np
import pandas as pd
import pytest

import fastvec as fv
from tests.helpers import topic_lines

TEXTS = [" ".join(line) for line in topic_lines(40)] + ["", "unseen t0w1"]
SERIES = pd.Series(TEXTS, index=range(100, 142), name="body")


@pytest.fixture(scope="module")
def vectors():
    return fv.Word2Vec(8, min_count=1, epochs=1, random_state=0).fit(TEXTS[:40]).vectors_


@pytest.mark.parametrize("options", [{}, {"weighting": "sif"}, {"tokenizer": lambda x: [x[:4]]}])
def test_a_bag_gives_a_row_for_each_text(vectors, client, options):
    lazy = vectors.embed(dask.bag.from_sequence(TEXTS, npartitions=5), **options)
    np.testing.assert_array_equal(lazy.compute(scheduler=client), vectors.embed(TEXTS, **options))


@pytest.mark.parametrize("is_on_cluster", [True, False])
def test_a_frame_keeps_its_index(vectors, client, is_on_cluster):
    frame = dask.dataframe.from_pandas(SERIES.to_frame(), npartitions=4)
    lazy = vectors.embed(frame[frame.index.to_series() > 125])  # Two parts are empty.
    rows = lazy.compute(scheduler=client if is_on_cluster else "threads")
    expected = pd.DataFrame(vectors.embed(SERIES), SERIES.index).loc[126:]
    pd.testing.assert_frame_equal(rows, expected, check_index_type=False)
    assert lazy.dtypes.tolist() == [np.float32] * 8


def test_subwords_and_a_function_that_splits_reach_the_workers(client):
    texts = [text.replace(" ", ",") for text in TEXTS]
    corpus = fv.Corpus(texts[:40], tokenizer=lambda text: text.split(","))
    vectors = fv.Word2Vec(8, subwords=(2, 3), buckets=100, epochs=1).fit(corpus).vectors_
    lazy = vectors.embed(dask.bag.from_sequence(texts, npartitions=2))
    np.testing.assert_allclose(lazy.compute(scheduler=client), vectors.embed(texts), atol=1e-6)


def test_a_text_embedder_removes_its_common_component(vectors, client):
    series = dask.dataframe.from_pandas(SERIES, npartitions=3)
    with dask.config.set(scheduler=client):
        embedder = fv.TextEmbedder(vectors, weighting="sif").fit(series)
        rows = embedder.transform(series).compute()
    expected = fv.TextEmbedder(vectors, weighting="sif").fit_transform(TEXTS)
    np.testing.assert_allclose(rows, expected, atol=1e-6)


def test_mistakes_are_named_before_anything_is_computed(vectors):
    frame = dask.dataframe.from_pandas(SERIES.to_frame(), npartitions=2)
    with pytest.raises(TypeError, match="pick its column of text"):
        vectors.embed(frame.assign(other=1))
    with pytest.raises(TypeError, match="expected a Dask bag"):
        vectors.embed(dask.array.zeros(3))
    with pytest.raises(ValueError, match="weighting"):
        vectors.embed(frame, weighting="max")
