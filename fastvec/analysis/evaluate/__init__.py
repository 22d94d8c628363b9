"""Judging vectors on analogy questions and on word pairs that people have scored.

The conventions are gensim's, so the figures can be compared. Only the first `limit` keys take
part. With `fold_case`, words are compared in upper case, and of keys that then look alike the
first stands for all. Words match keys in any Unicode form, as in a look-up. An item with an
unknown word is left out, or with `skip_unknown=False` counts as a wrong answer or a cosine of 0.
"""

from fastvec.analysis.evaluate.analogy_questions import AnalogyReport, AnalogyScore, analogies
from fastvec.analysis.evaluate.conventions import DEFAULT_LIMIT as DEFAULT_LIMIT
from fastvec.analysis.evaluate.word_pairs import SimilarityReport, similarity

__all__ = ["AnalogyReport", "AnalogyScore", "SimilarityReport", "analogies", "similarity"]
