"""Word Mover's Distance (Kusner, Sun, Kolkin and Weinberger 2015), solved by POT."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvec.core.keys import Key, MissingKey, as_list, is_key
from fastvec.core.memory import check_fits_memory
from fastvec.core.validation import import_extra
from fastvec.text.splitters import SplitFunction
from fastvec.vectors.mapping import VectorMapping
from fastvec.vectors.sentences import choose_tokenizer, tokenize_text

BYTES_PER_WORD_PAIR = 64  # of the costs, the transport plan, and the network simplex's arcs
MAX_PIVOTS = 2**62  # POT's default stops a long text short of the optimum.
OPTIMAL = 1  # POT's code for a problem that it has solved


def tokens_of(
    vectors: VectorMapping,
    text: str | Iterable[Key],
    tokenizer: str | SplitFunction | None,
    lowercase: bool | None,
    skip_unknown: bool,
) -> list[Any]:
    """Return the tokens of a string or a list, with `skip_unknown` only those that have vectors."""
    tokens: list[Any]
    if isinstance(text, str):
        tokens = tokenize_text(vectors, text, choose_tokenizer(vectors, tokenizer, lowercase))
    else:
        tokens = as_list(text) if isinstance(text, Iterable) else [text]
        if not all(map(is_key, tokens)):
            raise TypeError(f"wmd compares two strings or lists of keys; got {text!r:.80}")
    if tokens and isinstance(tokens[0], str) == vectors.keys().integer:
        raise MissingKey(tokens[0], vectors.keys())  # Its message names the type of the keys.
    return vectors._known_keys(tokens) if skip_unknown else tokens


def word_movers_distance(
    vectors: VectorMapping, a: list[Key], b: list[Key], normalize: bool
) -> float:
    """Return the least mean distance over which the tokens `a` can be moved onto the tokens `b`."""
    solver = import_extra("ot.lp.emd_wrap", "wmd")
    if not a or not b:
        vectors._look_up(a + b)  # This raises for an unknown token.
        return math.inf
    # A word's surplus is its share of `a` less its share of `b`, times len(a) * len(b). Under a
    # metric, mass that both texts have at a word stays there, so only the surpluses move.
    surplus_of = {word: count * len(b) for word, count in Counter(a).items()}
    for word, count in Counter(b).items():
        surplus_of[word] = surplus_of.get(word, 0) - count * len(a)
    matrix = vectors._look_up(list(surplus_of)).astype(np.float64)
    surpluses = np.fromiter(surplus_of.values(), np.float64, len(surplus_of))
    is_source = surpluses > 0
    is_sink = surpluses < 0
    supply = surpluses[is_source]
    demand = -surpluses[is_sink]
    if not len(supply):
        return 0.0
    check_fits_memory(
        BYTES_PER_WORD_PAIR * len(supply) * len(demand),
        f"moving {len(supply):,} distinct words onto {len(demand):,}",
        "compare shorter texts, or the cosine of their embed() vectors",
    )
    costs = _euclidean_distances(matrix[is_source], matrix[is_sink], normalize)
    scale = costs.max() or 1.0  # The solver's tolerances are for values near 1.
    moved = supply.sum()
    # This is the solver inside `ot.emd2`, whose handling of backends takes longer than the solving.
    _, cost, _, _, outcome = solver.emd_c(
        supply / moved, demand / moved, costs / scale, MAX_PIVOTS, 1
    )
    if outcome != OPTIMAL:
        raise RuntimeError(f"POT found no optimal transport plan; its result code is {outcome}")
    return float(cost * scale * moved / (len(a) * len(b)))


def _euclidean_distances(
    a: NDArray[np.float64], b: NDArray[np.float64], normalize: bool
) -> NDArray[np.float64]:
    """Return the distance of each row of `a` from each of `b`. The rows are overwritten."""
    if normalize:
        for rows in a, b:
            lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
            rows /= np.maximum(lengths, np.finfo(np.float64).tiny)[:, None]
    else:  # Far from the origin, the sum below would lose the digits of the differences.
        b -= a[0]
        a -= a[0].copy()
    squares = a @ b.T
    squares *= -2
    squares += np.einsum("ij,ij->i", a, a)[:, None]
    squares += np.einsum("ij,ij->i", b, b)
    return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)
