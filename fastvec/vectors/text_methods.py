"""The methods of `Vectors` that take texts. They import the tokenizers when called."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from fastvec.core.docstrings import fill_docstring
from fastvec.core.keys import Key
from fastvec.core.threads import ThreadLimit
from fastvec.text.splitters import SplitFunction
from fastvec.vectors.mapping import VectorMapping


class TextMethods(VectorMapping):
    """The part of `Vectors` that turns texts into tokens and vectors."""

    @fill_docstring()
    def embed(
        self,
        texts: str | Iterable[str | Sequence[Key]],
        tokenizer: str | SplitFunction | None = None,
        *,
        lowercase: bool | None = None,
        weighting: str = "mean",
        n_jobs: int | None = -1,
    ) -> NDArray[np.float32]:
        """Return a vector for each text: the mean of the vectors of its known words.

        Parameters
        ----------
        texts : str, or iterable of str or of lists of tokens
            A table or an array of one column holds texts too.
        tokenizer : "whitespace", "words", "chinese", "icu", callable or None, default None
            How to split a string. None splits it as in training.
        lowercase : bool or None, default None
            Whether to lowercase the texts. None does as in training.
        weighting : "mean" or "sif", default "mean"
            "sif" gives common words less weight (Arora, Liang and Ma 2017).
        {n_jobs}

        Returns
        -------
        ndarray of shape (n_texts, dim), float32
            A text without a known word gets zeros. One string gives one vector.
        """
        from fastvec.vectors.sentences import choose_tokenizer, embed_texts

        chosen = choose_tokenizer(self, tokenizer, lowercase)
        with ThreadLimit(n_jobs):
            if isinstance(texts, str):
                return embed_texts(self, [texts], chosen, weighting, n_jobs)[0]
            return embed_texts(self, texts, chosen, weighting, n_jobs)
