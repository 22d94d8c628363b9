"""A fitted classifier in a `.fv` file."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastvec.base.layouts import CLASSIFIER_MODEL
from fastvec.core.memory import is_mapped
from fastvec.core.state import check_layout
from fastvec.embed.classifier.model import ClassifierModel
from fastvec.io.container import read_state, write_state
from fastvec.text.tokenizer import Tokenizer
from tests.classifier_models import TEXTS, random_model
from tests.helpers import run_python

OPTIONS = {"word_ngrams": 2, "subwords": (2, 4), "kept": 0.5}
WORDS = Tokenizer.from_options("words", lowercase=True)


def reopened(model, path):
    write_state(path, "model", model.state())
    with open(path, "rb") as file:
        state = read_state(file)[1]
    check_layout(state, CLASSIFIER_MODEL)
    return ClassifierModel.from_state(state)


@pytest.mark.parametrize("tokenizer", [None, WORDS])
@pytest.mark.parametrize("flags", [None, {"cutoff": 30, "dsub": 3, "qnorm": True, "qout": True}])
def test_a_saved_model_gives_the_same_bytes(tmp_path, tokenizer, flags):
    model = random_model(20, 3, "hierarchical", tokenizer, **OPTIONS)
    if flags:
        model = model.quantize(**flags)
    loaded = reopened(model, tmp_path / "model.fv")
    assert_array_equal(loaded.probabilities(TEXTS), model.probabilities(TEXTS))
    assert_array_equal(loaded.sentence_vectors(TEXTS), model.sentence_vectors(TEXTS))


def test_what_prediction_reads_stays_mapped(tmp_path):
    model = reopened(random_model(20, 3, n_buckets=20_000, **OPTIONS), tmp_path / "model.fv")
    features = model.features
    arrays = model._logit_rows, model._input_rows, features.buckets, features.words.slots
    assert all(map(is_mapped, arrays))


def test_serving_imports_numpy_alone(tmp_path):
    reopened(random_model(tokenizer=WORDS, **OPTIONS), tmp_path / "model.fv")
    code = f"""
        import sys
        from fastvec.embed.classifier.model import ClassifierModel
        from fastvec.io.container import read_state
        with open({str(tmp_path / "model.fv")!r}, "rb") as file:
            ClassifierModel.from_state(read_state(file)[1]).top_k(["École"] * 9999, n_threads=2)
        print(*sorted({{"scipy", "sklearn", "threadpoolctl", "numpy"}} & set(sys.modules)))
    """
    assert run_python(code) == "numpy\n"


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("inputs", lambda rows: rows[1:]),
        ("inputs", lambda rows: rows.ravel()),
        ("outputs", lambda rows: rows[:, 1:]),
        ("logit_rows", lambda rows: rows[1:]),
        ("loss", str.upper),
        ("labels", lambda labels: labels[:1] * 3),
        ("label_counts", np.negative),
        ("buckets", lambda buckets: buckets[::-1].copy()),
        ("buckets", lambda buckets: buckets + 100),
        ("n_buckets", lambda _: 0),
        ("word_ngrams", lambda _: 10**9),
        ("word_counts", lambda counts: counts[1:]),
        ("words", lambda words: words | {"slots": words["slots"] + 99}),
    ],
)
def test_a_damaged_state_is_refused(name, damage):
    state = random_model(20, 3, "hierarchical", **OPTIONS).state()
    holder = state if name in state else state["features"]
    holder[name] = damage(holder[name])
    with pytest.raises(ValueError, match=r"damaged|must be|shape|matrix is|repeats"):
        ClassifierModel.from_state(state).probabilities(TEXTS)
