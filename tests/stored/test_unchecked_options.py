"""Models with values of options that earlier versions stored, and that a fit now refuses."""

import pickle

import numpy as np
import pytest

import fastvec as fv
from tests.base.models import fit, make, result

SKETCH = {"n_oversamples": 0, "power_iteration_normalizer": None}
ONCE_ACCEPTED = {
    "CCA": {"max_iter": None, "tol": -1, "copy": None},
    "FastICA": {"n_components": 0, "fun_args": ()},
    "GaussianRandomProjection": {"compute_inverse_components": None},
    "KernelPCA": {
        "n_components": 2.0,
        "kernel_params": [],
        "fit_inverse_transform": None,
        "max_iter": 0,
        "iterated_power": None,
        "remove_zero_eig": None,
        "copy_X": "no",
    },
    "LinearDiscriminantAnalysis": {"store_covariance": None, "covariance_estimator": "none"},
    "PCA": SKETCH | {"copy": None, "iterated_power": 2.0},
    "SNE": {"method": "none"},
    "SparseRandomProjection": {"compute_inverse_components": None, "dense_output": None},
    "TSNE": {"method": None},
    "TruncatedSVD": SKETCH | {"n_iter": "auto"},
}


@pytest.mark.parametrize("name", ONCE_ACCEPTED)
def test_the_model_opens_with_its_answers_and_only_a_fit_is_refused(name, tmp_path):
    model = fit(make(name))
    expected = result(model)
    options = ONCE_ACCEPTED[name]
    pickle.loads(pickle.dumps(model.set_params(**options))).save(tmp_path / "model.fv")
    loaded = fv.load(tmp_path / "model.fv")
    np.testing.assert_array_equal(result(loaded), expected)
    assert {option: getattr(loaded, option) for option in options} == options
    for option, value in options.items():
        with pytest.raises((TypeError, ValueError), match=option):
            fit(make(name, **{option: value}))


def test_the_other_options_are_still_checked(tmp_path):
    model = fit(make("PCA")).set_params(copy=None, whiten="no")
    with pytest.raises(ValueError, match="whiten must be"):
        model.save(tmp_path / "model.fv")


def test_true_stands_for_the_kl_loss(tmp_path):
    model = fit(make("NMF", beta_loss=1))
    expected = result(model)
    model.set_params(beta_loss=True).save(tmp_path / "model.fv")
    np.testing.assert_array_equal(result(fv.load(tmp_path / "model.fv")), expected)


def test_a_vectorizer_with_a_method_that_is_never_called_opens(tmp_path):
    class Vectorizer(fv.CountVectorizer):
        def _sort_features(self, X, vocabulary):
            return X

    model = fit(make("CountVectorizer"))
    model.save(tmp_path / "model.fv")
    np.testing.assert_array_equal(result(Vectorizer.load(tmp_path / "model.fv")), result(model))
