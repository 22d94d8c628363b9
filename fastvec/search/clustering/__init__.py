"""Dense and sparse rows in the forms on which `search/lloyd.py` runs k-means."""
