"""The linear, kernel and random reducers beside their namesakes in scikit-learn."""

import inspect
import re

import numpy as np
import pytest
import sklearn
from sklearn import cross_decomposition, decomposition, random_projection
from sklearn.covariance import OAS
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_approximation import RBFSampler
from sklearn.utils._param_validation import (
    Options,
    generate_invalid_param_val,
    generate_valid_param,
    make_constraint,
)

import fastvec as fv

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

LDA = "LinearDiscriminantAnalysis"
NAMESAKES = {
    "PCA": decomposition.PCA,
    "TruncatedSVD": decomposition.TruncatedSVD,
    "KernelPCA": decomposition.KernelPCA,
    "FastICA": decomposition.FastICA,
    LDA: LinearDiscriminantAnalysis,
    "CCA": cross_decomposition.CCA,
    "GaussianRandomProjection": random_projection.GaussianRandomProjection,
    "SparseRandomProjection": random_projection.SparseRandomProjection,
    "RandomFourierFeatures": RBFSampler,
}
OPTIONS = [(name, option) for name, cls in NAMESAKES.items() for option in cls().get_params()]
WINE, LABELS = load_wine(return_X_y=True)
X = WINE / WINE.std(axis=0)
PRIORS = [0.1, 0.2, 0.7]
HAS_OTHER_DIVISOR = tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 9)


def fit(cls, **options):
    model = cls(**{"n_components": 2} | options)
    if cls.__name__ == "CCA":
        return model.fit(X[:, :7], X[:, 7:])
    return model.fit(X @ X.T if options.get("kernel") == "precomputed" else X, LABELS)


def fitted_names(model):
    return [name for name in dir(model) if re.fullmatch(r"[a-zA-Z]\w*_", name)]


@pytest.mark.parametrize("name", NAMESAKES)
def test_options_have_the_same_places_and_defaults(name):
    ours = inspect.signature(getattr(fv, name)).parameters
    theirs = inspect.signature(NAMESAKES[name]).parameters
    positional = [key for key, p in theirs.items() if p.kind is p.POSITIONAL_OR_KEYWORD]
    assert list(ours)[: len(positional)] == positional
    assert all(ours[key].kind is theirs[key].kind for key in positional)
    defaults = {key: p.default for key, p in theirs.items() if key != "n_jobs"}
    assert {key: ours[key].default for key in defaults} == defaults


@pytest.mark.parametrize("name", NAMESAKES)
def test_methods_take_the_same_arguments(name):
    def arguments(method):
        parameters = inspect.signature(method).parameters.values()
        return [p.name for p in parameters if p.kind is not p.VAR_KEYWORD]

    methods = dict(inspect.getmembers(NAMESAKES[name], inspect.isfunction))
    expected = {key: arguments(method) for key, method in methods.items() if key[0] != "_"}
    assert {key: arguments(getattr(getattr(fv, name), key)) for key in expected} == expected


@pytest.mark.parametrize(("name", "option"), OPTIONS)
def test_every_listed_value_is_accepted_and_a_wrong_one_refused(name, option):
    cls = getattr(fv, name)
    constraints = NAMESAKES[name]._parameter_constraints[option]
    for constraint in map(make_constraint, constraints):
        is_list = isinstance(constraint, Options)
        for value in constraint.options if is_list else [generate_valid_param(constraint)]:
            if is_list and value == "OR":  # scikit-learn 1.7 lists this slip for "QR".
                continue
            cls(**{option: value})._check_options()
            if is_list and (option, value) != ("n_components", "auto"):
                assert fit(cls, **{option: value}).n_features_in_ > 0
        try:
            wrong = generate_invalid_param_val(constraint)
        except NotImplementedError:
            wrong = "wrong"
        if option != "n_components" or not isinstance(wrong, float):
            with pytest.raises((TypeError, ValueError), match=f"{option}|could not convert"):
                fit(cls, **{option: wrong})


# Each case lists the attributes that differ on purpose, as docs/topics/reducers.md explains.
@pytest.mark.parametrize(
    ("name", "options", "different"),
    [
        ("PCA", {}, []),
        ("PCA", {"n_components": 0.9, "whiten": True}, []),
        ("PCA", {"n_components": "mle"}, []),
        ("PCA", {"n_components": 0}, []),
        ("TruncatedSVD", {"algorithm": "arpack"}, []),
        ("KernelPCA", {"kernel": "rbf", "fit_inverse_transform": True}, []),
        ("KernelPCA", {"kernel": "poly", "degree": 2, "gamma": 0.1, "coef0": 3}, []),
        ("KernelPCA", {"kernel": "linear"}, ["X_fit_"]),
        ("KernelPCA", {"kernel": "precomputed"}, ["X_fit_"]),
        ("FastICA", {"random_state": 0}, []),
        ("FastICA", {"random_state": 0, "whiten_solver": "eigh", "fun": "exp"}, []),
        ("CCA", {"tol": 1e-20, "max_iter": 5000}, ["n_iter_"]),
        ("CCA", {"tol": 1e-20, "max_iter": 5000, "scale": False}, ["n_iter_"]),
        (LDA, {"store_covariance": True}, []),
        (LDA, {"store_covariance": True, "priors": PRIORS, "n_components": 1}, []),
        (LDA, {"solver": "lsqr"}, []),
        (LDA, {"solver": "lsqr", "shrinkage": 0.3, "priors": PRIORS}, []),
        (LDA, {"solver": "lsqr", "shrinkage": "auto"}, []),
        (LDA, {"solver": "eigen"}, []),
        (LDA, {"solver": "eigen", "priors": PRIORS}, ["explained_variance_ratio_"]),
        (LDA, {"solver": "eigen", "shrinkage": 0.3}, ["explained_variance_ratio_"]),
        (LDA, {"solver": "eigen", "shrinkage": "auto"}, ["explained_variance_ratio_"]),
        (LDA, {"solver": "eigen", "covariance_estimator": OAS()}, ["explained_variance_ratio_"]),
    ],
    ids=str,
)
def test_fitted_attributes_and_results_agree(name, options, different):
    solver = options.get("solver", "svd")
    if name == LDA and solver == "svd" and HAS_OTHER_DIVISOR:
        pytest.skip("older versions divide the scatter by n - classes")
    ours = fit(getattr(fv, name), **options)
    theirs = fit(NAMESAKES[name], **options)
    for attribute in fitted_names(theirs):
        found = getattr(ours, attribute)
        expected = getattr(theirs, attribute)
        if attribute in different:
            continue
        assert np.shape(found) == np.shape(expected), attribute
        if attribute == "scalings_":  # Any basis of the other columns is as good.
            found, expected = found[:, :2], expected[:, :2]
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-7, err_msg=attribute)
    rows = X @ X.T if options.get("kernel") == "precomputed" else X[:, : theirs.n_features_in_]
    for method in "transform", "decision_function", "predict_proba", "predict":
        if hasattr(theirs, method) and (method, solver) != ("transform", "lsqr"):
            expected = getattr(theirs, method)(rows)
            np.testing.assert_allclose(getattr(ours, method)(rows), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("GaussianRandomProjection", {"compute_inverse_components": True}),
        ("SparseRandomProjection", {"compute_inverse_components": True, "density": 0.5}),
        ("RandomFourierFeatures", {"gamma": "scale"}),
    ],
)
def test_random_maps_have_attributes_of_the_same_shapes(name, options):
    theirs = fit(NAMESAKES[name], **options)
    ours = fit(getattr(fv, name), **options)
    expected = {key: np.shape(getattr(theirs, key)) for key in fitted_names(theirs)}
    assert {key: np.shape(getattr(ours, key)) for key in expected} == expected
