"""Every class and function takes every kind of `random_state`."""

import inspect
import pickle

import numpy as np
import pytest
from sklearn.base import clone

import fastvec as fv
from fastvec.core.random import draw_seed, make_legacy_generator
from tests.base.models import ESTIMATORS, ROWS, fit, make, option_names, result

SEEDED = [name for name in ESTIMATORS if "random_state" in option_names(name)]
EXACT = {"PCA", "TruncatedSVD"}  # They take a seed as scikit-learn's do, and draw nothing.
SEEDS = {
    "small": lambda: 3,
    "NumPy integer": lambda: np.uint64(2**63),
    "40 bits": lambda: 2**40,
    "100 bits": lambda: 2**100,
    "Generator": lambda: np.random.default_rng(3),
    "RandomState": lambda: np.random.RandomState(3),
}
VECTORS = fv.Vectors([f"w{row}" for row in range(len(ROWS))], ROWS)
FUNCTIONS = {
    "bias.weat": lambda seed: fv.bias.weat(
        VECTORS, *np.reshape(list(VECTORS), (4, -1)).tolist(), n_permutations=999, random_state=seed
    ),
    "bias.wefat": lambda seed: fv.bias.wefat(
        VECTORS, "w0", *np.reshape(list(VECTORS), (2, -1)).tolist(), random_state=seed
    ),
    "compare": lambda seed: fv.compare(
        ["a b c", "b d", "a d c"] * 5, ["a c", "d b a", "c d"] * 5, random_state=seed
    ).to_dict(),
    "plot.documents": lambda seed: fv.plot.documents(
        VECTORS.keys(), vectors=VECTORS.matrix, random_state=seed
    ),
    "plot.words": lambda seed: fv.plot.words(VECTORS, random_state=seed),
}


@pytest.mark.parametrize("kind", SEEDS)
@pytest.mark.parametrize("name", SEEDED)
def test_a_seeded_model_repeats_clones_pickles_and_saves(name, kind, tmp_path):
    model = make(name, random_state=SEEDS[kind]())
    twin = clone(model)
    expected = result(fit(model))
    np.testing.assert_array_equal(result(fit(twin)), expected)
    model.save(tmp_path / "model.fv")
    for copy in fv.load(tmp_path / "model.fv"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_allclose(result(copy), expected, rtol=1e-6)


@pytest.mark.parametrize("seed", [None, np.random.default_rng(0), np.random.RandomState(0)])
@pytest.mark.parametrize("name", sorted(set(SEEDED) - EXACT))
def test_none_or_a_generator_gives_each_fit_other_numbers(name, seed):
    model = make(name, random_state=seed)
    assert not np.array_equal(result(fit(model)), result(fit(model)))


@pytest.mark.parametrize(("seed", "error"), [(-1, ValueError), (0.5, TypeError), (True, TypeError)])
@pytest.mark.parametrize("name", SEEDED)
def test_anything_else_is_refused(name, seed, error):
    with pytest.raises(error, match="random_state must be"):
        fit(make(name, random_state=seed))


@pytest.mark.parametrize("kind", ["40 bits", "Generator", "RandomState"])
@pytest.mark.parametrize("name", [name for name in SEEDED if "checkpoint" in option_names(name)])
def test_a_run_resumes_with_the_seed_that_it_drew(name, kind, tmp_path):
    model = make(name, random_state=SEEDS[kind](), checkpoint=tmp_path / "run")
    fit(model.set_params(callback=lambda *_: True))
    assert len(model.loss_curve_) == 1
    fit(model.set_params(callback=None))
    whole = fit(make(name, random_state=SEEDS[kind]()))
    np.testing.assert_array_equal(result(model), result(whole))


def test_the_functions_with_a_seed_are_all_tested():
    public = {name: getattr(fv, name) for name in fv.__all__}
    for name, module in list(public.items()):
        if inspect.ismodule(module):
            public |= {f"{name}.{inner}": getattr(module, inner) for inner in module.__all__}
    functions = {name: found for name, found in public.items() if inspect.isfunction(found)}
    seeded = [n for n, f in functions.items() if "random_state" in inspect.signature(f).parameters]
    assert sorted(seeded) == sorted(FUNCTIONS)


@pytest.mark.parametrize("kind", SEEDS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_seeded_function_repeats(name, kind):
    first, second = (pickle.dumps(FUNCTIONS[name](SEEDS[kind]())) for _ in range(2))
    assert first == second


def test_none_follows_the_global_seed():
    seeds = []
    for _ in range(2):
        np.random.seed(1)  # noqa: NPY002
        seeds.append(draw_seed(None))
    assert seeds[0] == seeds[1] != draw_seed(None)


def test_the_legacy_generator_draws_what_scikit_learn_would():
    assert make_legacy_generator(7).normal() == np.random.RandomState(7).normal()
