"""The questions that `Vectors` answers: nearest keys, cosines and distances.

`terms.py` turns a query into vectors, `ranking.py` and `cosines.py` compare those with the stored
rows, and `results.py` has the types of the answers.
"""

from fastvec.vectors.queries.results import ScoredKeys, SearchResult

__all__ = ["ScoredKeys", "SearchResult"]
