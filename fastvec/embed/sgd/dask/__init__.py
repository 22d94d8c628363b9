"""Training on a Dask cluster by local SGD: replicas of the model train apart, and are merged.

docs/internals/cluster.md explains the method.
"""
