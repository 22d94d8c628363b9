"""The trainers' steps as calls on a Dask cluster. The arithmetic is that of the local path."""
