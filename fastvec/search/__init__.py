"""Nearest neighbours: exact top-k search, and the k-nearest-neighbour graph."""
