"""Measuring and removing a direction of bias (Bolukbasi et al. 2016; Caliskan et al. 2017).

Removing a direction does not remove the bias: words that lay along it still cluster together
(Gonen and Goldberg 2019).

A `direction` is one vector, or a matrix whose rows span a subspace.
"""

from fastvec.analysis.bias.association import report, weat, wefat
from fastvec.analysis.bias.debiasing import debias, equalize, neutralize
from fastvec.analysis.bias.directions import axis, direction, rank, scores
from fastvec.analysis.bias.generation import analogies
from fastvec.analysis.bias.results import BiasReport, Extremes, WeatResult, WefatResult

__all__ = [
    "BiasReport",
    "Extremes",
    "WeatResult",
    "WefatResult",
    "analogies",
    "axis",
    "debias",
    "direction",
    "equalize",
    "neutralize",
    "rank",
    "report",
    "scores",
    "weat",
    "wefat",
]
