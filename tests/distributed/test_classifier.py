import time
from pathlib import Path

import dask.bag
import dask.dataframe
import numpy as np
import pandas as pd
import pytest

from tests.labelled import LABELS, NEW_TEXTS, TEXTS, classifier, multilabelled_texts

SERIES = pd.Series([*NEW_TEXTS, None], index=range(100, 141), name="body")


@pytest.fixture(scope="module")
def model():
    """A classifier that is large enough to be mapped."""
    return classifier(dim=2000, word_ngrams=2, buckets=50).fit(TEXTS, LABELS)


def test_a_bag_gives_a_result_for_each_text(model, client):
    bag = dask.bag.from_sequence(NEW_TEXTS, npartitions=6)
    lazy = model.predict(bag), model.predict_proba(bag), model.top_k(bag, 2, 0.5)
    labels, probabilities, best = client.compute(lazy, sync=True)
    assert labels == model.predict(NEW_TEXTS).tolist()
    np.testing.assert_allclose(probabilities, model.predict_proba(NEW_TEXTS), atol=1e-6)
    assert [own.labels for own in best] == model.top_k(NEW_TEXTS, 2, 0.5).labels


@pytest.mark.parametrize("is_on_cluster", [True, False])
def test_a_series_keeps_its_index(model, client, is_on_cluster):
    def compute(lazy):
        result = lazy.compute(scheduler=client if is_on_cluster else "threads")
        np.testing.assert_equal(np.array(result.dtypes), np.array(lazy.dtypes))
        return result

    frame = dask.dataframe.from_pandas(SERIES.to_frame(), npartitions=4)
    assigned = compute(frame.assign(label=model.predict(frame["body"])))
    assert assigned["label"].tolist() == model.predict(SERIES).tolist()
    expected = pd.DataFrame(model.predict_proba(SERIES), SERIES.index, model.classes_)
    pd.testing.assert_frame_equal(compute(model.predict_proba(frame)), expected)
    best = compute(model.top_k(frame[frame.index.to_series() > 125], 2))  # Two parts are empty.
    assert best["labels"].tolist() == model.top_k(SERIES.loc[126:], 2).labels
    with pytest.raises(TypeError, match="pick its column of text"):
        model.predict(frame.assign(other=1))


def test_a_later_fit_does_not_change_a_lazy_result(client):
    texts, lists = multilabelled_texts()
    model = classifier(tokenizer=lambda text: text.split()).fit(texts, lists)
    lazy = model.predict(dask.dataframe.from_pandas(pd.Series(texts), npartitions=3))
    expected = model.predict(texts)
    model.fit(TEXTS, LABELS)
    assert lazy.compute(scheduler=client).tolist() == expected


def test_the_workers_of_a_machine_share_one_file_until_the_work_is_done(model, client):
    def slowly(texts):
        time.sleep(0.05)  # Every worker thus gets some of the partitions.
        return texts

    def files():
        return [path for folder in folders for path in Path(folder).glob("fastvec-classifier-*")]

    def wait_until_no_files():
        deadline = time.monotonic() + 20
        while files() and time.monotonic() < deadline:
            time.sleep(0.05)
        assert not files()

    folders = client.run(lambda dask_worker: dask_worker.local_directory).values()
    wait_until_no_files()
    bag = dask.bag.from_sequence(NEW_TEXTS, npartitions=12).map_partitions(slowly)
    seen = model.predict(bag).map_partitions(lambda _: [[path.stat().st_ino for path in files()]])
    inodes = max(seen.compute(scheduler=client), key=len)
    assert len(inodes) > 1
    assert len(set(inodes)) == 1
    wait_until_no_files()
