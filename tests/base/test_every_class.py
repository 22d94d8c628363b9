"""What `Estimator` and `Saveable` promise, for every public class."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

import fastvec as fv
from fastvec.base.registry import class_names
from fastvec.io.container import write_state
from tests.base.models import ESTIMATORS, TEXTS, VECTORS, fit, make, option_names, result
from tests.helpers import run_python


def test_every_class_but_those_of_data_is_an_estimator():
    assert set(class_names()) - set(ESTIMATORS) == {"Corpus", "Index", "Vectors"}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_options_are_listed_set_shown_and_cloned(name):
    model = make(name)
    assert list(model.get_params(deep=False)) == option_names(name)
    assert model.set_params(n_jobs=7) is model
    assert repr(model).startswith(f"{name}(")
    assert "n_jobs=7" in repr(model)
    assert repr(clone(model)) == repr(model)
    with pytest.raises(ValueError, match="got 'n_job'"):
        model.set_params(n_jobs=3, n_job=2)
    assert model.n_jobs == 7


@pytest.mark.parametrize("name", ESTIMATORS)
def test_it_says_that_it_is_not_fitted(name, tmp_path):
    model = clone(fit(make(name)))
    assert not hasattr(model, "vectors_")
    for use in result, check_is_fitted, lambda model: model.save(tmp_path / "model.fv"):
        with pytest.raises(NotFittedError, match=f"{name}.* is not fitted yet"):
            use(model)
    check_is_fitted(fit(model))
    with pytest.raises(AttributeError, match="has no attribute 'misspelt_'"):
        _ = model.misspelt_


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_failed_fit_keeps_the_earlier_one(name):
    model = fit(make(name))
    before = result(model)
    with pytest.raises((TypeError, ValueError)):
        model.fit(3.5)
    np.testing.assert_array_equal(result(model), before)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_saved_model_is_loaded_by_its_own_class_alone(name, tmp_path):
    model, path = fit(make(name)), tmp_path / "model.fv"
    model.save(path)
    for copy in type(model).load(path), fv.load(path), pickle.loads(pickle.dumps(model)):
        assert type(copy) is type(model)
        assert repr(copy) == repr(model)
        np.testing.assert_allclose(result(copy), result(model), rtol=1e-6)
    other = "PCA" if name != "PCA" else "Word2Vec"
    with pytest.raises(
        ValueError, match=f"holds an? {name}, and no {other}; open it with fv.{name}"
    ):
        getattr(fv, other).load(path)
    if hasattr(model, "vectors_"):
        assert fv.Vectors.load(path) == model.vectors_
    else:
        with pytest.raises(ValueError, match=f"holds an? {name}, and no Vectors"):
            fv.Vectors.load(path)


def test_a_corpus_and_vectors_load_their_own_files(tmp_path):
    fv.Corpus(TEXTS).save(tmp_path / "corpus.fv.gz")
    assert fv.Corpus.load(tmp_path / "corpus.fv.gz").n_tokens == fv.Corpus(TEXTS).n_tokens
    for name in "vectors.fv", "vectors.bin":
        VECTORS.save(tmp_path / name)
        assert fv.Vectors.load(tmp_path / name) == VECTORS
        assert fv.Vectors.load(tmp_path / name, limit=2) == VECTORS.head(2)
    with pytest.raises(ValueError, match="holds a Vectors, and no Corpus"):
        fv.Corpus.load(tmp_path / "vectors.fv")
    with pytest.raises(ValueError, match=r"not a \.fv file, and so holds no Corpus"):
        fv.Corpus.load(tmp_path / "vectors.bin")


def test_a_subclass_is_saved_as_its_parent_and_can_load_that(tmp_path):
    class Mine(fv.PCA):
        pass

    fit(Mine(2)).save(tmp_path / "model.fv")
    assert type(fv.load(tmp_path / "model.fv")) is fv.PCA
    assert type(Mine.load(tmp_path / "model.fv")) is Mine


@pytest.mark.parametrize("error", [TypeError, AttributeError, KeyError])
def test_a_fault_in_loading_is_not_taken_for_damage(error, tmp_path, monkeypatch):
    def fail(state):
        raise error("a fault")

    fit(make("Word2Vec")).save(tmp_path / "model.fv")
    monkeypatch.setattr(fv.Vectors, "_from_state", fail)
    for load in fv.load, fv.Word2Vec.load, fv.Vectors.load:
        with pytest.raises(error, match="a fault"):
            load(tmp_path / "model.fv")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"loss_curve": ["1"]}, r"an item of state\.loss_curve cannot be '1'"),
        ({"vectors": {}}, r"state\.vectors\.keys is missing"),
        ({"options": {"dim": "3"}}, "its options are damaged: dim must be an integer"),
        ({"options": {"size": 3}}, "it has the option 'size', which GloVe lacks"),
    ],
)
def test_a_damaged_header_is_refused_by_the_place_of_the_damage(change, message, tmp_path):
    write_state(tmp_path / "model.fv", "GloVe", fit(make("GloVe"))._state() | change)
    with pytest.raises(ValueError, match=f"cannot load .*model.fv: .*{message}"):
        fv.load(tmp_path / "model.fv")


def test_a_fit_logs_the_size_of_its_rows(caplog):
    with caplog.at_level("INFO", "fastvec"):
        fit(make("PCA"))
    assert "PCA: fitting a dense float64 matrix of 40 x 6" in caplog.messages


def test_a_trainer_is_loaded_and_queried_with_numpy_alone(tmp_path):
    fit(make("Word2Vec", random_state=0)).save(tmp_path / "model.fv")
    code = f"""
        import sys
        import fastvec as fv
        model = fv.Word2Vec.load({str(tmp_path / "model.fv")!r})
        model.vectors_.most_similar("w1"), model.get_params(), repr(model)
        print(hasattr(fv.Word2Vec(), "vectors_"), {{"scipy", "sklearn"}} & set(sys.modules))
    """
    assert run_python(code) == "False set()\n"
