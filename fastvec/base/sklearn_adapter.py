"""Adds scikit-learn's base class and mixins to `Estimator`, for classes that transform rows."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from fastvec.base.estimator import Estimator

if TYPE_CHECKING:
    from typing_extensions import Self


class SklearnTransformer(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator, BaseEstimator
):
    """An estimator with `set_output`, `get_feature_names_out`, metadata routing and diagrams."""

    @property
    def _n_features_out(self) -> int:
        """The number of columns that `transform` gives."""
        return self.components_.shape[0]

    def __sklearn_clone__(self) -> Self:
        """Clone as scikit-learn does, which keeps the settings of `set_output` and of routing."""
        return BaseEstimator.__sklearn_clone__(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
