"""Text that the docstrings of both vectorizers share."""

VECTORIZER_ENTRIES = {
    "vectorizer_parameters": r"""
        input : "content", "filename" or "file", default "content"
            Whether each document is its text, the name of a file, or an open file.
        encoding : str, default "utf-8"
            The encoding of documents that are bytes or files.
        decode_error : "strict", "ignore" or "replace", default "strict"
            What becomes of bytes that are invalid in that encoding, as in `bytes.decode`.
        strip_accents : "ascii", "unicode", callable or None
            "unicode" removes combining marks, and "ascii" all that has no ASCII form.
        lowercase : bool, default True
            Whether the text is lowered before it is split.
        preprocessor : callable, optional
            A function that cleans a text, in place of `lowercase` and `strip_accents`.
        tokenizer : "whitespace", "words", "chinese", "icu", callable or None
            Splits a text in place of `token_pattern`. The names are those of `Corpus`.
        stop_words : "english", list of str, path or None
            Words to drop before n-grams are formed. "english" is scikit-learn's list. A file has a
            word on each line, and `fit` keeps its words.
        token_pattern : str, default r"(?u)\b\w\w+\b"
            A regular expression that matches a word, or whose one group does. It runs natively if
            it matches runs of one class of characters.
        ngram_range : (int, int), default (1, 1)
            The least and the most words or characters in a term.
        analyzer : "word", "char", "char_wb" or callable, default "word"
            Whether terms are n-grams of words, of characters, or of the characters within each
            word. A function gets a decoded document and returns its terms.
        max_df : float or int, default 1.0
            Terms in more documents than this are dropped. A float is a share of the documents.
        min_df : float or int, default 1
            Terms in fewer documents than this are dropped. A float is a share of the documents.
        max_features : int, optional
            Keeps only this many of the remaining terms: those that occur most often.
        vocabulary : mapping or iterable of str, optional
            The terms to count, or the column of each. Without it, `fit` finds the terms.
        binary : bool, default False
            Whether a term counts once in a document, however often it occurs.
    """,
    "vectorizer_attributes": """
        vocabulary_ : dict of str to int
            The column of each term. It is built on first use, and may be changed or replaced.
        fixed_vocabulary_ : bool
            Whether the terms were given, and not found by `fit`.
    """,
    "raw_documents": """
        raw_documents : iterable
            The documents: strings, bytes, or whatever `input` says. It is read once. A document
            of a `Corpus` is its tokens joined by spaces; a function as `tokenizer` or `analyzer`
            gets the list of them.
    """,
}
