"""The text of the parameters and attributes that several trainers have, for `fill_docstring`."""

TRAINER_ENTRIES = {
    "dim": """
        dim : int, default 100
            The length of a word's vector.
    """,
    "min_count": """
        min_count : int, default 5
            Words that occur less often are removed, before windows are formed.
    """,
    "max_vocab": """
        max_vocab : int or None, default None
            Keep only this many of the commonest words.
    """,
    "init": """
        init : Vectors or None, default None
            Vectors to start from. Words that they lack start at random.
    """,
    "checkpoint": """
        checkpoint : str, path or None, default None
            A file in which the run is saved after each epoch. If the file exists, the run resumes
            from it, and must have the same text and options.
    """,
    "callback": """
        callback : callable or None, default None
            Is called with `(epoch, loss, vectors)` after each epoch, counting from 1. If it returns
            True, training stops.
    """,
    "client": """
        client : distributed.Client or None, default None
            The client of a Dask cluster on which to read the text and do the work.
    """,
    "max_memory": """
        max_memory : int or str, default "1GB"
            The memory for co-occurrence counts, in bytes or with a unit. Past it they go to a
            mapped temporary file, which does not change the result.
    """,
    "options_": """
        options_ : dict
            The options of the fit, with the value that it chose in place of each "auto". Passing
            them to the class repeats the fit. `init`, `checkpoint`, `callback` and `client` are
            left out.
    """,
    "source": """
        source : Corpus, path or iterable
            The text: a `Corpus`, or anything that `Corpus` reads, such as a file, or an iterable of
            strings or of lists of tokens. No window crosses the end of a line.
    """,
}
