"""The text that the docstrings of `NMF`'s methods share."""

NMF_ENTRIES = {
    "data": """
        X : array or sparse matrix of shape (n_samples, n_features)
            The data, which must have no negative values.
    """,
    "custom_start": """
        W : array of shape (n_samples, n_components) or None, default None
            Where W starts, for `init="custom"`. It is not changed.
        H : array of shape (n_components, n_features) or None, default None
            Where H starts, for `init="custom"`. It is not changed.
    """,
    "weights": """
        ndarray of shape (n_samples, n_components)
            W, which is float32 for float32 data, and otherwise float64.
    """,
}
