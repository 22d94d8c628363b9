"""The options that the docstrings of `fastvec.plot` share."""

PLOT_ENTRIES = {
    "labels": """
        labels : iterable or None, default None
            A label for each point, which sets its colour: by class, or on a scale if the labels
            are measurements. Up to 30 classes get a legend. Missing labels are grey, and so is -1
            among the numbers of clusters.
    """,
    "columns": """
        columns : table, dict of columns or None, default None
            More values for each point, which an HTML page shows on hover and saves as CSV.
    """,
    "map_seed": """
        random_state : int, numpy.random.Generator, numpy.random.RandomState or None, default 0
            The seed of the map and of its regions.
    """,
    "axes": """
        axes : bool or (str, str), default False
            Whether to draw axes, or their titles. Without them, x and y have the same scale.
    """,
    "title": """
        title : str, default ""
            The text above the picture.
    """,
    "palette": """
        palette : list, dict, str or None, default None
            Colours in matplotlib's notation: a list for the sorted classes, a dictionary from
            labels to colours, or a colormap's name. A continuous colormap, such as "viridis", puts
            any numbers on a scale. The default colours stay apart under colour blindness.
    """,
    "size": """
        size : (float, float) or None, default None
            The width and height of a figure, in inches. Markers and text follow it.
    """,
    "ax": """
        ax : matplotlib.axes.Axes or None, default None
            Axes to draw in, such as a panel of a larger figure. A label has the same colour in all
            panels of a figure.
    """,
}
