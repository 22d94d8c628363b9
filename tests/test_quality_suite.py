"""The quick, seeded part of the quality suite, and the rule by which it judges a case."""

import importlib

import pytest

from benchmarks.quality.comparison import Case, judge
from benchmarks.quality.setup import FAMILIES, Setup

QUICK = {
    f"{family}/{name}": case
    for family in FAMILIES
    for name, case in importlib.import_module(f"benchmarks.quality.{family}").cases(Setup()).items()
    if case.in_ci
}


@pytest.mark.parametrize("name", QUICK)
def test_fastvec_is_no_worse_than_its_peer(name):
    assert list(map(str, judge(QUICK[name])[1])) == []


def shortfalls(ours):
    case = Case(lambda seed, n: {"score": ours(seed, n)}, lambda seed: {"score": 0.9 + seed / 1000})
    return [found.n_threads for found in judge(case)[1]]


def test_only_a_shortfall_past_the_spread_that_shows_on_fresh_seeds_is_reported():
    assert shortfalls(lambda seed, n: 0.8 if n == 16 else 0.95) == [16]
    assert shortfalls(lambda seed, n: float("nan")) == [1, 2, 16]
    assert shortfalls(lambda seed, n: 0.5 if seed < 2 else 0.9) == []
    assert shortfalls(lambda seed, n: 0.8 + 0.1 * (seed % 2)) == []
