"""Runs calls on the workers of a Dask cluster. It knows nothing of what they compute."""
