"""The text that the docstrings of `TSNE` and `SNE` share."""

MAP_ENTRIES = {
    "size_options": """
        n_components : int, default 2
            The number of axes of the map: 1, 2 or 3.
        perplexity : float, default 30
            About how many neighbours each point has. It must be below the number of points.
    """,
    "stopping_options": """
        max_iter : int, default 750
            The most gradient steps. The first third of them, up to 250, are exaggerated.
        n_iter_without_progress : int, default 300
            Stop once the loss has not fallen for more than this many steps, and keep the best map
            seen. The loss is checked every 50 steps, from 50 steps after the exaggeration on.
        min_grad_norm : float, default 1e-7
            Stop once the length of the loss's gradient is below this, at one of those checks.
    """,
    "input_options": """
        metric : str or callable, default "euclidean"
            Any name that scikit-learn takes, "hellinger", or a function of two rows. Distances are
            squared. "euclidean" ("l2"), "sqeuclidean", "seuclidean", "mahalanobis", "cosine",
            "hellinger", dense "correlation", and "minkowski" with p=2 use fastvec's own search. The
            others compare all pairs of rows, a block at a time. With "precomputed", the input is a
            matrix of distances, or a sparse graph that stores those to each point's neighbours.
        metric_params : dict or None, default None
            The metric's keywords: "w" for the columns' weights, "p" for "minkowski", "V" for
            "seuclidean", "V" or "VI" for "mahalanobis", or whatever a function takes. "V" and "VI"
            are by default estimated from the training points.
        init : "pca", "random" or array of shape (n_samples, n_components), default "pca"
            Where the points start. Precomputed distances have no PCA, and start at random.
    """,
    "reporting_options": """
        callback : callable or None, default None
            It is called with `(step, kl_divergence, embedding)` every 50 steps, and stops the run
            by returning True.
        verbose : int, default 0
            If not 0, print the lines that go to the "fastvec" logger: the settings chosen, and the
            loss every 50 steps.
    """,
    "training_points": """
        X : array or sparse matrix of shape (n_samples, n_features)
            The points or, with a precomputed metric, the distances between them. It is not changed.
    """,
    "map_attributes": """
        embedding_ : ndarray of shape (n_samples, n_components)
            The map of the training points.
        n_iter_ : int
            The number of steps taken.
        learning_rate_ : float
            The learning rate of the first step. An "auto" rate grows when the exaggeration ends.
    """,
}
