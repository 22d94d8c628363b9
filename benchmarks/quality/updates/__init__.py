"""The family of cases in which a model is trained on one text after another."""

from benchmarks.quality.updates.series import cases

__all__ = ["cases"]
