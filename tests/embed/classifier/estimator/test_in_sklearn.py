import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.utils import estimator_checks

import fastvec as fv
from tests.labelled import LABELS, NEW_LABELS, NEW_TEXTS, TEXTS, classifier, multilabelled_texts

# `check_estimator` runs almost nothing on an estimator of texts, so these are called by name.
CHECKS_WITHOUT_DATA = [
    "check_estimator_cloneable",
    "check_estimator_repr",
    "check_estimator_tags_renamed",
    "check_valid_tag_types",
    "check_no_attributes_set_in_init",
    "check_parameters_default_constructible",
    "check_do_not_raise_errors_in_init_or_set_params",
    "check_get_params_invariance",
    "check_set_params",
    "check_estimators_unfitted",
    "check_mixin_order",
]
# These make matrices of numbers, which `RowsAsTexts` spells out.
CHECKS_WITH_DATA = [
    "check_estimators_overwrite_params",
    "check_estimators_fit_returns_self",
    "check_estimators_pickle",
    "check_dict_unchanged",
    "check_dont_overwrite_parameters",
    "check_fit_idempotent",
    "check_fit_check_is_fitted",
    "check_fit_score_takes_y",
    "check_pipeline_consistency",
    "check_methods_sample_order_invariance",
    "check_methods_subset_invariance",
    "check_classifiers_classes",
    "check_classifiers_one_label",
    "check_classifiers_regression_target",
    "check_classifiers_multilabel_representation_invariance",
    "check_classifiers_multilabel_output_format_predict",
    "check_classifiers_multilabel_output_format_decision_function",
    "check_decision_proba_consistency",
    "check_sample_weights_list",
    "check_sample_weights_pandas_series",
    "check_sample_weights_shape",
    "check_sample_weights_not_overwritten",
]


def as_texts(rows):
    return [" ".join(f"c{i}v{round(x)}" for i, x in enumerate(row)) for row in np.asarray(rows)]


class RowsAsTexts(fv.TextClassifier):
    def _examples(self, texts, *arguments):
        return super()._examples(as_texts(texts), *arguments)

    def _apply(self, name, method, texts, *arguments):
        return super()._apply(name, method, as_texts(texts), *arguments)


@pytest.mark.parametrize("check", CHECKS_WITHOUT_DATA + CHECKS_WITH_DATA)
def test_scikit_learns_check(check):
    kind = RowsAsTexts if check in CHECKS_WITH_DATA else fv.TextClassifier
    getattr(estimator_checks, check)(kind.__name__, kind(random_state=0, n_jobs=1))


@pytest.mark.parametrize("scoring", [None, "neg_log_loss", "roc_auc_ovr", "f1_macro"])
def test_cross_validation(scoring):
    assert is_classifier(classifier())
    scores = cross_val_score(
        classifier(), pd.Series(TEXTS), LABELS, cv=2, scoring=scoring, error_score="raise"
    )
    assert scores.min() > (-0.5 if scoring == "neg_log_loss" else 0.95)


def test_several_labels_are_cross_validated():
    texts, lists = multilabelled_texts()
    y = MultiLabelBinarizer().fit_transform(lists)
    assert cross_val_score(classifier(), texts, y, cv=2, scoring="f1_micro").min() > 0.95
    assert cross_val_predict(classifier(), texts, y, cv=2, method="predict_proba").shape == y.shape


def test_a_search_over_a_pipeline():
    pipeline = make_pipeline(fv.Phrases(), classifier(word_ngrams=1, subwords=None))
    grid = {"textclassifier__max_vocab": [1, None]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(TEXTS, LABELS)
    assert search.best_params_["textclassifier__max_vocab"] is None
    assert search.predict(NEW_TEXTS).tolist() == NEW_LABELS
    assert "TextClassifier" in search._repr_html_()


@pytest.mark.parametrize("y", [LABELS, np.array(LABELS) == "art"])
def test_calibration(y):
    model = CalibratedClassifierCV(classifier(), cv=2).fit(TEXTS, y, np.ones(len(y)))
    np.testing.assert_array_equal(model.predict(TEXTS), y)
