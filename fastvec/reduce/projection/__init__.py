"""Gaussian and sparse random projections."""
