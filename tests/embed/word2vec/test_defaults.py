"""The options that `Word2Vec` chooses."""

import logging

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastvec as fv
from fastvec.embed.word2vec.defaults import CLASSIC, MIN_WORD_ORDER, choose_for_update
from fastvec.embed.word2vec.word_order import measure_word_order
from tests.helpers import prose_lines

LINES = prose_lines(1000)
NUMBERS = {word: i for i, word in enumerate(sorted({word for line in LINES for word in line}))}
SHUFFLED = [np.random.default_rng(i).permutation(line).tolist() for i, line in enumerate(LINES)]


def fit(lines=LINES, dim=16, **options):
    return fv.Word2Vec(dim, random_state=0, **options).fit(lines)


def test_prose_is_trained_in_minibatches_and_the_model_says_so(caplog):
    with caplog.at_level(logging.INFO, "fastvec"):
        model = fit(window=3)
    assert "chose architecture='minibatch-cbow'" in caplog.text
    assert (model.architecture, model.epochs) == ("auto", "auto")
    assert (model.options_["window"], model.options_["epochs"]) == (3, len(model.loss_curve_))
    assert fv.Word2Vec(**model.options_).fit(LINES).vectors_ == model.vectors_


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        (LINES, {"learning_rate": 0.03}),
        (LINES, {"window": None}),
        (LINES, {"objective": "hierarchical"}),
        (LINES, {"dim": 8}),
        (LINES, {"max_vocab": 50}),
        (LINES, {"init": fv.Vectors(["the"], np.ones((1, 16)))}),
        (SHUFFLED, {}),
        ([sorted(line) for line in LINES], {}),
        ([line[:2] for line in LINES * 3], {}),
        ([[NUMBERS[word] for word in line] for line in LINES], {}),
        ([[f"sku{NUMBERS[word]}" for word in line] for line in LINES], {}),
    ],
)
def test_other_tokens_and_options_get_the_classic_skip_gram(lines, options):
    classic = CLASSIC | {"architecture": "skipgram", "learning_rate": 0.025} | options
    assert fit(lines, **options).vectors_ == fit(lines, **classic).vectors_


def test_a_longer_text_gets_fewer_epochs():
    given = {"objective": "negative", "init": None, "subwords": None}
    earlier = CLASSIC | {"architecture": "minibatch-cbow"}
    sizes = [10**3, 10**6, 5 * 10**6, 2 * 10**7, 10**11]
    chosen = [choose_for_update(given, earlier, np.array([n]))["epochs"] for n in sizes]
    assert chosen == [24, 24, 13, 8, 5]


def test_subwords_get_a_lower_rate_on_a_short_text():
    given = {"objective": "negative", "init": None, "subwords": (3, 6)}
    earlier = CLASSIC | {"architecture": "minibatch-cbow"}
    sizes = [10**3, 4_500_000, 10**11]
    chosen = [choose_for_update(given, earlier, np.array([n]))["learning_rate"] for n in sizes]
    assert chosen == pytest.approx([0.04, 0.08, 0.16], abs=1e-3)
    for epochs, rate in [(1, 0.16), (6, 0.08), (96, 0.02)]:
        chosen = choose_for_update(given | {"epochs": epochs}, earlier, np.array([1000]))
        assert chosen["learning_rate"] == rate


def test_an_update_keeps_the_choices_and_a_new_fit_makes_them_again():
    model = fit()
    chosen = model.options_
    assert model.partial_fit(SHUFFLED).options_ == chosen
    assert model.fit(SHUFFLED).options_["architecture"] == "skipgram"
    assert model.partial_fit(LINES).options_["architecture"] == "skipgram"


def test_a_failed_fit_keeps_the_earlier_choices():
    model = fit()
    chosen = model.options_

    def fail(*_):
        raise RuntimeError

    with pytest.raises(RuntimeError):
        model.set_params(callback=fail).fit(SHUFFLED)
    assert model.options_ == chosen


@pytest.mark.parametrize(
    "options",
    [{"window": None}, {"objective": "softmax"}, {"dim": 1}, {"init": fv.Vectors(["a"], [[1, 2]])}],
)
def test_minibatches_refuse_what_they_cannot_do(options):
    with pytest.raises(ValueError, match="minibatch-cbow"):
        fit(**{"dim": 2, "architecture": "minibatch-cbow"} | options)


def test_word_order_is_the_fall_of_asymmetry_with_distance(rng):
    """A walk round a ring that steps forward with probability 0.8 has 0.6 ** 2 at distance 1."""
    n_words = 4  # On so small a ring, three steps lead to a neighbour too: 0.6 ** 6.
    walk = np.cumsum(rng.choice([1, -1], 300_000, p=[0.8, 0.2])) % n_words
    assert measure_word_order(walk.astype(np.int32)) == pytest.approx(0.6**2 - 0.6**6, abs=0.02)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(1, 2000), st.integers(0, 30_000), st.integers(0, 2**32))
def test_random_tokens_have_no_word_order(n_words, n_tokens, seed):
    tokens = np.random.default_rng(seed).integers(-1, n_words, n_tokens, np.int32)
    assert measure_word_order(tokens) < MIN_WORD_ORDER
