"""fastText's text classifier: the fitted model, its training, and the estimator around both."""
