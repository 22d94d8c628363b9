"""Judging vectors and comparing corpora: `fv.evaluate`, `fv.bias` and `fv.compare`."""
