"""The text of `UMAP`'s docstrings."""

UMAP_ENTRIES = {
    "options": """
        n_neighbors : int, default 15
            The size of a point's neighbourhood, itself included. More keeps more of the large
            structure, and less of the detail. With fewer points, it is lowered with a warning.
        n_components : int, default 2
            The number of axes of the map.
        metric : str or callable, default "euclidean"
            Any metric that `TSNE` takes. With "precomputed", the input is a matrix of distances,
            or a sparse graph that stores those to each point's neighbours.
        metric_kwds : dict or None, default None
            The metric's keywords, as in the `metric_params` of `TSNE`.
        n_epochs : int or None, default None
            The number of gradient steps. None is 500 for up to 10,000 points, and 300 for more.
        learning_rate : float, default 1.0
            Multiplies the step size, which falls to zero over the epochs.
        init : "spectral", "pca", "random" or array, default "spectral"
            Where the points start. An array has the shape (n_samples, n_components). Each axis is
            scaled to reach from 0 to `15 * spread`. "auto" and "tswspectral" mean "spectral".
        min_dist : float, default 0.1
            About how close together neighbours lie in the map. 0 suits clustering.
        spread : float, default 1.0
            The distance over which similarity in the map falls off. It is at least `min_dist`.
        a : float or None, default None
            Two points at a distance `d` in the map have the similarity `1 / (1 + a * d**(2 * b))`.
            Unless both `a` and `b` are given, both are fitted to `min_dist` and `spread`.
        b : float or None, default None
            See `a`.
        set_op_mix_ratio : float, default 1.0
            With 1, two points are joined if either is the other's neighbour. With 0, both must be,
            which sets outliers apart.
        local_connectivity : float, default 1.0
            How many of a point's nearest neighbours get the full weight of 1.
        repulsion_strength : float, default 1.0
            The weight of a negative sample.
        negative_sample_rate : float, default 5
            The negative samples for each sampled edge. More pushes the points further apart.
        target_metric : str or callable, default "categorical"
            How the `y` of `fit` is compared: "categorical" for labels, or a metric such as "l2" for
            numbers.
        target_metric_kwds : dict or None, default None
            The keywords of that metric.
        target_n_neighbors : int, default -1
            The size of a neighbourhood in a numeric `y`. -1 is `n_neighbors`.
        target_weight : float, default 0.5
            From 0 to 1, how much `y` counts beside the rows.
        transform_seed : int, default 42
            Seeds the negative samples of `transform`.
        unique : bool, default False
            Whether to map each distinct row once. Use it if a row may be repeated more than
            `n_neighbors` times, since its copies would have no neighbours but each other.
        precomputed_knn : tuple or None, default None
            The indices of each point's neighbours and the distances to them, as two arrays of shape
            (n_samples, k), to use in place of a search. A third item is ignored.
        low_memory : bool, default True
            It has no effect. This and the next three tune umap-learn's neighbour search.
        angular_rp_forest : bool, default False
            It has no effect.
        force_approximation_algorithm : bool, default False
            It has no effect.
        transform_queue_size : float, default 4.0
            It has no effect.
        output_metric : str, default "euclidean"
            The metric of the map. Any other is refused.
        densmap : bool, default False
            True is refused, since there is no densMAP.
        output_dens : bool, default False
            True is refused too.
        verbose : bool or int, default False
            Whether to print the lines that go to the "fastvec" logger.
    """,
    "labels": """
        y : array-like of shape (n_samples,) or None, default None
            Labels of any type, which draw the classes apart. -1, None and NaN mark a row without
            one. With another `target_metric`, a number or a row of numbers for each point.
    """,
}
