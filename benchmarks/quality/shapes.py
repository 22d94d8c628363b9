"""The texts that every trainer meets. Each differs in one way from 500 words in ten topics."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from benchmarks.quality.corpora import Text, baskets, graph_walks, kmers, letters, topics, wikipedia


class Shape(NamedTuple):
    """A text, with the options of word2vec that users would give for it."""

    text: Callable[[], Text]
    options: Mapping[str, Any] = MappingProxyType({})


def small_shapes(data: Path | None) -> dict[str, Shape]:
    """Texts that a peer trains on in about a second."""
    return {
        "10 words": Shape(partial(topics, 10, 2, 2000, 20)),
        "20 words": Shape(partial(topics, 20, 4, 100_000, 20)),
        "64 words": Shape(partial(topics, 64, 8, 20_000, 20)),
        "500 words": Shape(topics),
        "5,000 words": Shape(partial(topics, 5000, 50, 10_000)),
        "Zipf frequencies": Shape(partial(topics, steepness=1)),
        "steep frequencies": Shape(partial(topics, n_lines=20_000, steepness=2)),
        "10,000 tokens": Shape(partial(topics, 200, 10, 1000)),
        "one epoch": Shape(partial(topics, n_lines=12_000), {"epochs": 1}),
        "two epochs": Shape(partial(topics, n_lines=6000), {"epochs": 2}),
        "20 epochs": Shape(partial(topics, n_lines=2000), {"epochs": 20}),
        "100 epochs": Shape(partial(topics, n_lines=2000), {"epochs": 100}),
        "repeated tokens": Shape(partial(topics, n_lines=2000, token_repeats=10)),
        "repeated tokens, one epoch": Shape(
            partial(topics, n_lines=4000, token_repeats=10), {"epochs": 1}
        ),
        "repeated lines": Shape(partial(topics, n_lines=1000, line_repeats=20)),
        "separate topics": Shape(partial(topics, 100, 10, own_share=1)),
        "sorted lines": Shape(partial(topics, sort_lines=True)),
        "sorted tokens": Shape(partial(topics, sort_tokens=True)),
        "two-token lines": Shape(partial(topics, n_lines=40_000, length=2)),
        "long lines": Shape(partial(topics, n_lines=40, length=2000)),
        "baskets": Shape(baskets, {"window": None, "subsample": 0}),
        "graph walks": Shape(graph_walks, {"window": 10}),
        "3-mers": Shape(partial(kmers, 3)),
        "4-mers": Shape(partial(kmers, 4)),
        "letters": Shape(partial(letters, data)),
    }


def large_shapes(data: Path | None) -> dict[str, Shape]:
    """Texts that are long enough for word2vec to use its threads."""
    return {
        "large, 100 words": Shape(partial(topics, 100, 10, 200_000, 20), {"epochs": 3}),
        "large, 50,000 words": Shape(partial(topics, 50_000, 50, 100_000)),
        "large, a million words": Shape(
            partial(topics, 1_000_000, 50, 300_000, steepness=1, every_word=True),
            {"epochs": 1, "min_count": 1, "dim": 32},
        ),
        "large, repeated tokens": Shape(partial(topics, 5000, 50, 10_000, token_repeats=10)),
        "large, repeated lines": Shape(partial(topics, 5000, 50, 10_000, line_repeats=10)),
        "large, sorted lines": Shape(partial(topics, 20_000, 50, 100_000, sort_lines=True)),
        "large, two-token lines": Shape(partial(topics, 10_000, 100, 500_000, 2)),
        "large, baskets": Shape(
            partial(baskets, 20_000, 100_000), {"window": None, "subsample": 0}
        ),
        "large, graph walks": Shape(partial(graph_walks, 500, 40), {"window": 10}),
        "large, 6-mers": Shape(partial(kmers, 6, 10_000)),
        "large, Wikipedia": Shape(partial(wikipedia, data, 16)),
    }
