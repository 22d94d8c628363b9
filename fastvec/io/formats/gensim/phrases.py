"""The counts or scores, and the options, of a saved `Phrases` or `FrozenPhrases`."""

from typing import NamedTuple

import numpy as np

from fastvec._native.io.inert_pickle import Kind
from fastvec.core.keys import Keys
from fastvec.io.formats.gensim.arrays import read_numbers
from fastvec.io.formats.gensim.saved_object import SavedObject
from fastvec.io.formats.gensim.values import Values

KINDS = "Phrases", "FrozenPhrases"
SCORER_NAMES = {"original_scorer": "default", "npmi_scorer": "npmi"}
MAX_DELIMITER = 100  # characters


class GensimPhrases(NamedTuple):
    """`numbers` are the scores of a frozen model's `keys`, or else counts of words and pairs."""

    keys: Keys | list[list[str]]  # Until gensim 4, a frozen phrase is a list of its words.
    numbers: np.ndarray
    is_frozen: bool
    scoring: str  # "default", "npmi", or the full name of the user's own function
    min_count: int
    threshold: float
    delimiter: str
    connectors: list[str]
    n_tokens: int


def read_phrases(model: SavedObject) -> GensimPhrases:
    if model.kind not in KINDS:
        raise ValueError(f"it holds gensim's {model.kind}, and no Phrases; open it with fv.load")
    [delimiter] = model.get("delimiter").strings()
    if len(delimiter) > MAX_DELIMITER:
        raise ValueError(f"its delimiter has over {MAX_DELIMITER} characters")
    is_frozen = model.kind == "FrozenPhrases"
    keys, numbers = model.get("phrasegrams" if is_frozen else "vocab").entries()
    if numbers.are(Kind.LIST).all():  # Until 3.6, a frozen phrase has a count and a score.
        numbers = numbers.item(1)
    are_split = is_frozen and keys.are(Kind.LIST).all()
    connectors = model.get("connector_words", "common_terms")
    if connectors.are(Kind.RECORD)[0]:  # Until protocol 4, a set is a call with a list.
        connectors = connectors.argument(0)
    return GensimPhrases(
        keys=_read_tuples(keys) if are_split else Keys(*keys.packed()),
        numbers=read_numbers(numbers).astype(np.float64),
        is_frozen=is_frozen,
        scoring=_read_scoring(model.get("scoring")),
        min_count=model.integer("min_count"),
        threshold=model.number("threshold"),
        delimiter=delimiter,
        connectors=connectors.items().strings(),
        n_tokens=model.integer("corpus_word_count", default=0),
    )


def _read_tuples(tuples: Values) -> list[list[str]]:
    if (tuples.sizes() < 2).any():
        raise tuples.damaged()
    words = tuples.items().strings()
    stops = np.cumsum(tuples.sizes()).tolist()
    return [words[span] for span in map(slice, [0, *stops], stops)]


def _read_scoring(scoring: Values) -> str:
    """Return the name of a scorer, which is absent until gensim 2.2, and a string until 3.0."""
    if scoring.is_none:
        return "default"
    if scoring.are(Kind.RECORD)[0]:  # It is an object that can be called, such as a `partial`.
        scoring = scoring.callable()
    if not scoring.are(Kind.NAME)[0]:
        return scoring.strings()[0]
    module, name = scoring.items().strings()
    is_gensims = module == "gensim.models.phrases" and name in SCORER_NAMES
    return SCORER_NAMES[name] if is_gensims else f"{module}.{name}"
