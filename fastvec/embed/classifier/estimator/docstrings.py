"""The text of the parameters that several methods of `TextClassifier` have."""

CLASSIFIER_ENTRIES = {
    "texts": """
        texts : iterable of texts, str, or a Dask bag or Series
            Each text is a string or a list of tokens, and a missing one counts as empty. A single
            string gives a result without the first axis. A Dask collection gives a lazy one.
    """,
    "examples": """
        texts : iterable of texts, Corpus, path or table
            With `y`, the texts: strings, lists of tokens, or anything that `Corpus` reads. Without
            it, a source that has the labels too: lines with words such as `__label__good`, or a
            table in CSV, JSON Lines, Parquet or a DataFrame. A path may be a folder, a glob or a
            URL, and compressed.
        y : array-like or None, default None
            A string, integer or boolean for each text. For several labels, it is a list of those
            for each text, or a matrix with a column of 0 and 1 for each label.
        sample_weight : array-like of shape (n_texts,) or None, default None
            How much each text counts.
    """,
    "table_options": """
        field : str, int or None, default None
            The column of a table that has the texts: its name, or its position from 0. Without `y`,
            None is "text".
        label : str, int, list of those, or None, default None
            The column that has a label, or a list of labels, in each row. None is "label" or
            "labels". A list names columns of 0 and 1, whose names are then the labels.
        header : bool or None, default None
            Whether a CSV file has a header. None decides by its content.
        delimiter : str or None, default None
            The separator of a CSV file. None decides by its content.
        encoding : str, default "utf-8"
            The encoding of files.
    """,
}
