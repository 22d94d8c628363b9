"""Judging vectors: `fv.evaluate` and `fv.bias`."""
