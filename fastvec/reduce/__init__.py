"""Reducers: scikit-learn estimators that turn many dimensions into few."""
