"""Stochastic gradient descent on embedding rows, for any source of examples.

docs/internals/training-loop.md explains how the parts fit together.
"""
